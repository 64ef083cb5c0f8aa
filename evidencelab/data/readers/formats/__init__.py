"""Readers of the file formats that a signature identifies; see `registry`."""
