"""Summaries of a whole run as text and JSON, above its analyses, findings and search."""
