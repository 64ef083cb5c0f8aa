"""Gaussian processes of several inputs on large tables, in time linear in the rows."""
