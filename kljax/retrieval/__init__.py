"""Distances, scoring, search, re-ranking and thresholds."""
