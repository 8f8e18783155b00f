"""From a formula to terms, and from terms and rows to the features f(x)."""
