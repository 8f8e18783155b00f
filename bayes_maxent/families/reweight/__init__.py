"""A sample, reweighted until it meets its targets."""
