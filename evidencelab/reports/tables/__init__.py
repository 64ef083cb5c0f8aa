"""`Run` to `ReportTable`."""
