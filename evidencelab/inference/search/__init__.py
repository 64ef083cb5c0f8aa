"""Hyperparameter search and integration."""
