"""Column statistics, recorded precision and repeated rows."""
