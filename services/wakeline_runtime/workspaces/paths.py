"""Validates the workspace paths that callers supply, and converts ids to safe folder names."""

import hashlib
import re
import unicodedata

from wakeline._ids_and_utf8 import encodable
from wakeline_chassis.errors import InvalidArgument

MAX_PART_BYTES = 255
_MAX_PATH_BYTES = 1024
_READABLE_CHARACTERS = 40


def check_path(path: str) -> str:
    """Validates a workspace path and returns it without empty or `.` components. The owner's root folder is `.`."""
    if problem := _problem(path):
        raise InvalidArgument({"workspace.path": problem})
    return "/".join(part for part in path.split("/") if part not in ("", ".")) or "."


def _problem(path: str) -> str | None:
    if path.startswith("/"):
        return "must be relative to its owner's folder, not absolute"
    if ".." in path.split("/"):
        return "must not hold `..`"
    if "\0" in path:
        return "must not hold NUL"
    if encodable(path) != path:
        return "must be valid Unicode"
    if any(len(part.encode()) > MAX_PART_BYTES for part in path.split("/")):
        return f"has a part longer than {MAX_PART_BYTES} bytes"
    if len(path.encode()) > _MAX_PATH_BYTES:
        return f"is longer than {_MAX_PATH_BYTES:,} bytes"
    return None


def folder_name(identifier: str) -> str:
    """Returns an id's folder name: a readable slug, plus a hash that keeps ids distinct on any file system."""
    letters = unicodedata.normalize("NFKD", identifier).encode("ascii", "ignore").decode().lower()
    words = "-".join(re.findall("[a-z0-9]+", letters))[:_READABLE_CHARACTERS]
    return f"{words or 'id'}.{hashlib.sha256(identifier.encode()).hexdigest()[:32]}"
