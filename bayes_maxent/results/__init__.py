"""A fit: its estimates, its predictions, and its file."""
