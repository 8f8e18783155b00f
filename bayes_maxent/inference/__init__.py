"""Optimizers, the PyMC model, samplers and the verdict. They see only a likelihood and a prior."""
