"""Users' text, made safe to show."""

import re

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Escape control characters, which could move a terminal's cursor or reorder a line."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))
