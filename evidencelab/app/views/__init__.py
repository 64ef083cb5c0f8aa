"""Reusable plot and table views."""
