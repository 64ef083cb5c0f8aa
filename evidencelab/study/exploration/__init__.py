"""Evaluation at given hyperparameters."""
