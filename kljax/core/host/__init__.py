"""The mathematics of a fit whose shapes depend on the data. It runs in NumPy, and is not traced."""
