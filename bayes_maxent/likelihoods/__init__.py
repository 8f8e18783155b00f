"""Log-likelihoods of a parameter vector θ. Arrays only: no names, no tables, no priors."""
