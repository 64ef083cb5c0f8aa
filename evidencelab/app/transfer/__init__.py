"""Import and export actions."""
