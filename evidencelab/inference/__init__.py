"""Inference engines, their interfaces, and the results that they share."""
