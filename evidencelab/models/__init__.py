"""Model specs, and their binding to a design."""
