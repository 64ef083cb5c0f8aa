"""The order of fitted models, their ties and the verdict."""
