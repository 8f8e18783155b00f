"""Species distributions."""
