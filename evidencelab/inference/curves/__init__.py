"""Inference for named curves and typed formulas."""
