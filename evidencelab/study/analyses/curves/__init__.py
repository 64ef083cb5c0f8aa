"""Analyses of models with a named curve or a formula."""
