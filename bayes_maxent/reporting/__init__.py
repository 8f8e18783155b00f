"""Functions of a fit that make tables, plots and pages."""
