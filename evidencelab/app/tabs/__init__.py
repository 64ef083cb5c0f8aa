"""Checks, Inputs and Predict tabs."""
