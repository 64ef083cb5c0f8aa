"""Figures that compare models or runs."""
