"""File formats to `Table`."""
