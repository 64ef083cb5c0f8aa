"""Each row predicted from the rows before it, and the switch distribution."""
