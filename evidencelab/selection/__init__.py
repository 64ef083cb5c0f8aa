"""Criteria, validity and model checks, probabilities, decisions and subsets."""
