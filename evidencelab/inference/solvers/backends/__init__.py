"""One `SolverBackend` per module; `dispatch.py` selects among them."""
