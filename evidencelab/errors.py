"""The exception for errors that the user can correct."""


class InputError(ValueError):
    """Invalid data or settings. The message is one sentence with the cause and the remedy."""
