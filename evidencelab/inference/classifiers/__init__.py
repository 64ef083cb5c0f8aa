"""Bayes classifiers: conjugate models of the inputs given the class."""
