"""`KLDiscriminant` and its parts: the choice of settings, the fit, and its stages."""
