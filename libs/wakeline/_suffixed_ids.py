"""The id of a session whose conversation's own id is taken, and the way back to the id that traces use."""

import re
import uuid

from wakeline._ids_and_utf8 import MAX_ID_BYTES, cut

_DIGITS = 12
_SUFFIXED = re.compile(rf"(.+)~[0-9a-f]{{{_DIGITS}}}")
_MAX_CHARACTER_BYTES = 4


def with_suffix(conversation_id: str) -> str:
    return prefix_of_suffixed(conversation_id) + uuid.uuid4().hex[:_DIGITS]


def prefix_of_suffixed(conversation_id: str) -> str:
    """Returns what precedes the digits in every id that `with_suffix` makes from this one."""
    return f"{cut(conversation_id, MAX_ID_BYTES - _DIGITS - 1)}~"


def conversation_id_of(session_id: str, alias: str) -> str:
    """Returns the session's id without its suffix if the alias ends with that, and otherwise ""."""
    if alias.endswith(session_id):
        return session_id
    if not (match := _SUFFIXED.fullmatch(session_id)) or match[1] not in alias:
        return ""
    if len(session_id.encode()) > MAX_ID_BYTES - _MAX_CHARACTER_BYTES:
        # The id may have been cut to make room for the suffix. The alias has the rest.
        return alias[alias.index(match[1]) :]
    return match[1] if alias.endswith(match[1]) else ""
