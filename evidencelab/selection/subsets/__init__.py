"""Bayesian variable selection."""
