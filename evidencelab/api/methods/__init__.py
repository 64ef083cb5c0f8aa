"""The methods of `Comparison`, as functions of a `Run`."""
