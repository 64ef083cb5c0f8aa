"""Runs reduced to the cells that they used."""
