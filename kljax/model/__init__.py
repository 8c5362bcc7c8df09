"""What a fit gives: a `Metric` and a `Gallery`. Neither needs JAX or scikit-learn."""
