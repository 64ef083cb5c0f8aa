"""Fit and Evidence tabs."""
