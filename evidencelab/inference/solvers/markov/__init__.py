"""Matérn processes on one input as state-space models, with a cost linear in the rows."""
