"""Priors on λ, and the scaling that makes them independent of units and origin."""
