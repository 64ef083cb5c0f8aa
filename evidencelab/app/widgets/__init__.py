"""Widgets independent of `Session`."""
