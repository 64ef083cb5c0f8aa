"""Desktop application: start-up and the main window."""
