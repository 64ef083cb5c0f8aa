"""Updates to `Settings`."""
