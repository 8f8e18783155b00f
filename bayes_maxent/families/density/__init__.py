"""Distributions on a stated support."""
