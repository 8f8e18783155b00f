"""Inference with group effects: integrating them out, and a change of variables for NUTS."""
