"""Folders, manifests, feature tables, benchmark layouts and splits."""
