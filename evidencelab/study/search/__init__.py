"""The automatic search for better models, and the cures of failed checks."""
