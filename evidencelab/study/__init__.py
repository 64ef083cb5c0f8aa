"""Model comparison from `Settings` to `Result`, shared by the GUI, the CLI and the Python API."""
