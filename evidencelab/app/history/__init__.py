"""History page and automatic saving."""
