"""The panels of the fit figures, for each target type."""
