"""User styles: their application to a figure, and their validation."""
