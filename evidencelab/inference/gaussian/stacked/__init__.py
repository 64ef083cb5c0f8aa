"""The evidence of a small kernel model at many hyperparameter values at once."""
