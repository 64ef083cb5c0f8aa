"""Observation distributions."""
