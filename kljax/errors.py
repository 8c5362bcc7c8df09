"""The one error that a caller can put right."""


class InputError(ValueError):
    """The data or a setting cannot be used. The message names the cause and what to change."""
