"""Weighted Gaussian linear algebra."""
