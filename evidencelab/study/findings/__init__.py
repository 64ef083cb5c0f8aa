"""What the best model found: a sentence for the verdict, and the estimates behind it."""
