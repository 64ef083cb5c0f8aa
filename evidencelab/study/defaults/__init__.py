"""Default roles, rows and candidate models."""
