"""Models of an outcome given each row's features."""
