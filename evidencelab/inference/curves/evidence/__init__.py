"""The engines of curve and formula models: their evidence, posterior and predictions."""
