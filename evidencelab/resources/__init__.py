"""Example data, the icon, help pages and report templates."""
