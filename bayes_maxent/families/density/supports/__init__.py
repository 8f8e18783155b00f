"""Where a maxent density lives: listed values, intervals, or a table of states."""
