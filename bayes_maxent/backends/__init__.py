"""Two ways to sample one posterior: the plain PyMC model, and its fused form."""
