"""Formulas: their parser, their expressions, and the columns computed from them."""
