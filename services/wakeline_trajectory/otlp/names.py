"""Finds the users and sessions that attributes name."""

from typing import Any

from wakeline._text import is_id
from wakeline.messages import as_text
from wakeline_trajectory.domain.spans import NO_NAMES, UNFIT_USER, Names
from wakeline_trajectory.otlp.conventions import CONVENTIONS

USER_KEYS, _SESSION_KEYS = (
    [key for convention in CONVENTIONS for key in convention.facts.get(fact, ())] for fact in ("owner", "session_id")
)


def of(attributes: dict[str, Any], inherited: Names = NO_NAMES) -> Names:
    """A span has one user, which replaces its resource's. Every session id counts, since any may be the real one."""
    users = [text if is_id(text) else UNFIT_USER for text in _texts(attributes, USER_KEYS)[:1]]
    sessions = [text for text in _texts(attributes, _SESSION_KEYS) if is_id(text)]
    if not users and not sessions:
        return inherited
    return Names(frozenset(users) or inherited.users, inherited.sessions.union(sessions))


def _texts(attributes: dict[str, Any], keys: list[str]) -> list[str]:
    return [text for key in keys if key in attributes and (text := as_text(attributes[key]))]
