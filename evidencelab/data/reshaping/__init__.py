"""Rearrangement of side-by-side replicates and summary statistics."""
