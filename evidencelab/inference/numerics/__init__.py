"""Optimisation and quadrature routines."""
