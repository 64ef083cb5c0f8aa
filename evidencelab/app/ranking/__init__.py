"""Ranking and verdict widgets."""
