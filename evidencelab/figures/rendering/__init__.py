"""Layout and matplotlib output."""
