"""scikit-learn estimators: they validate, encode labels, call the core, and raise."""
