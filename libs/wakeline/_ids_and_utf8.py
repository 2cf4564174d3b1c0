"""Validates ids and names, and truncates text without breaking a character."""

import re

MAX_ID_BYTES = 256
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

_NOT_IN_AN_ID = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_NAME = re.compile(r"(?!.*//)[A-Za-z0-9._:/@+-]{1,128}")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
# The pattern of a name excludes prose and URLs but not API keys, so well-known key formats are matched here.
_CREDENTIAL = re.compile(
    r"""(?<![A-Za-z0-9])(
        (sk|xai|xox[a-z]|glpat|pplx)-[\w-]{16} | (gh[pousr]|github_pat|hf|gsk)_\w{16}
        | (AKIA|ASIA)[A-Z0-9]{16} | AIza[\w-]{30} | eyJ[\w-]{8,}\.eyJ
    ) | :[^@/:]+@[\w-]+\.[A-Za-z]""",
    re.VERBOSE,
)


def is_id(value: str) -> bool:
    """Returns whether a string is a valid id. PostgreSQL refuses U+0000 in text, and long values in indexes."""
    return bool(value) and not _NOT_IN_AN_ID.search(value) and len(value.encode()) <= MAX_ID_BYTES


def is_name(value: str) -> bool:
    return _NAME.fullmatch(value) is not None


def cut(text: str, max_bytes: int) -> str:
    return text[:max_bytes].encode()[:max_bytes].decode(errors="ignore")


def encodable(text: str) -> str:
    """Replaces unpaired surrogates, which JSON can carry but UTF-8 and protobuf cannot."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def is_observable(value: str) -> bool:
    """Returns whether a string may be stored in an observation: it is a name, and does not look like a credential."""
    return is_name(value) and _CREDENTIAL.search(value) is None
