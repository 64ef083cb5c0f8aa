"""Prior covariance components."""
