"""Checks of a fit that work for every model."""
