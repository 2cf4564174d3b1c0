"""Keeps the secrets that a program was given out of what is stored of its standard error."""

import json
from collections.abc import Iterable

_MARK = "[secret]"
# Fewer characters say nothing of a secret, and begin many a line by chance.
_SHORTEST_REMNANT = 4


def redacted(tail: str, secrets: Iterable[str]) -> str:
    """A tail can begin in the middle of a secret, and a logger may have quoted one as JSON."""
    forms = {form for secret in secrets for form in (secret.strip(), json.dumps(secret.strip())[1:-1]) if form}
    for form in sorted(forms, key=len, reverse=True):
        tail = tail.replace(form, _MARK)
        remnants = (form[-size:] for size in range(min(len(form), len(tail)), _SHORTEST_REMNANT - 1, -1))
        if remnant := next(filter(tail.startswith, remnants), None):
            tail = _MARK + tail.removeprefix(remnant)
    return tail
