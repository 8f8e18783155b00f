"""Questions to the posterior. Each kind gives its values at ML, the MAP and every draw."""
