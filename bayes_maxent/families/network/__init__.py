"""Pairwise models of discrete variables."""
