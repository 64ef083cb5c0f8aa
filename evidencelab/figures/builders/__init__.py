"""`Run` to `Figure`."""
