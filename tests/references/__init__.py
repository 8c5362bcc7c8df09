"""Plain implementations, written from the formulas and sharing no code with kljax."""
