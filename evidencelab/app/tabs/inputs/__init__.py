"""The Inputs tab and its views."""
