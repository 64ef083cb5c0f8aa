"""Cached analyses and run summaries."""
