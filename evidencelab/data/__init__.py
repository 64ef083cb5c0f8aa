"""Files to typed columns, column roles, and the numeric design."""
