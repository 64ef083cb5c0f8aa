"""Times whose meaning is inferred from the whole column."""
