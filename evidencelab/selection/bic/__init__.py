"""AIC, BIC and their regularity conditions."""
