"""Cell parsing and type inference."""
