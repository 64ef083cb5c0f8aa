"""Closed-form engine."""
