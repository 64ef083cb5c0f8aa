"""Block elimination of random effects, for models with many group levels."""
