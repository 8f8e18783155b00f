"""The columns that a table of sites has beside its variables."""

PRESENT, X, Y, EFFORT, FOLD = "(present)", "(x)", "(y)", "(effort)", "(fold)"
