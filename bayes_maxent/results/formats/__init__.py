"""What a saved fit holds: the current schema, and a reader for each earlier one."""
