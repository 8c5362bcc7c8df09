"""`KLDiscriminant` and its parts: fused blocks, kernels, the solves, and the choice of settings."""
