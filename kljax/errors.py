"""The one error that a caller can put right."""


class InputError(ValueError):
    """The data or a setting cannot be used. The message names the cause and what to change.

    It is a `ValueError`. The command line prints it as one line, and exits with status 2.

    Example:
        >>> import kljax
        >>> try:
        ...     kljax.load_data("missing.csv")
        ... except kljax.InputError as error:
        ...     print(error)
        There is no missing.csv.
    """
