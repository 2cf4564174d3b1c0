"""Removes passwords, keys and tokens from text that is about to be stored or published.

Kingfisher's catalog knows the credentials of several hundred providers. It is written for source files, so the few
patterns here add what prose needs: a credential quoted in part, a password with no shape, and Wakeline's own tokens.
"""

import functools
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

import re2
from kingfisher_sdk import Rules, Scanner

_REDACTED = b"[redacted]"

Span = tuple[int, int]

# Some of the catalog's rules take quadratic time, so it scans overlapping windows, which keeps the total linear.
_WINDOW_BYTES = 32 * 1024
_OVERLAP_BYTES = 4 * 1024
# The catalog expects a space or a quote after a key. In a sentence, punctuation or Markdown follows it.
_AFTER_A_WORD = re.compile(rb"[,()\[\]<>*|!?]|[.:](?![^\s.:])")

_PASSWORD_NAME = r"(?i:password|passwd|passphrase|(?:db|admin|root|user|mail|smtp|mysql|redis)_(?:pass|pwd))"  # noqa: S105
_NAME = rf"(?:{_PASSWORD_NAME}|(?i:secret|token|(?:api|access|account|secret|private)[_-]?key))"
_QUOTE = r"""\\?["']"""
# From the end of a name to its value, past the end of a subscript or a type, as in `a["name"] = ` or `name: str = `.
_ASSIGNED = rf"(?:{_QUOTE}\]?)?(?:: ?(?i:str|string))?\s*(?::=|=>|[:=])\s*"
# In each pattern, the one group is the secret.
_SECRETS = (
    r"[A-Za-z0-9]://[^\s:/?#\"',]*:([^\s/?#\"'`]+)@[\w\[$%{<]",
    # A generated password may hold what a URL reserves. In a web address, that is more likely a port and a path.
    r"\b(?:postgres|mysql|mariadb|mssql|mongodb|redis|amqp)[\w+]*://[^\s:/?#@]*:([^\s\"'`@,]+)@[\w\[$%{<]",
    r"\w:([^\s:\"'`]+)@(?:tcp|unix)\(",
    r"https?://([A-Za-z0-9]{32,})@\w",
    r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])*[A-Za-z0-9+/]{16}"
    r"(?:(?:\s|\\[rn])*[A-Za-z0-9+/=]{16,})*[A-Za-z0-9+/=]*)",
    r"((?:gh[pousr]|wlr)\\?_[A-Za-z0-9]{36}[\w-]*)",
    r"\b((?:AKIA|ASIA)[0-9A-Z]{16})\b",
    r"[?&;](?i:password|pwd)=([^\s&;\"'`]+)",
    r"(?i:authorization)[\"']?: ?[\"']?Basic ([A-Za-z0-9+/]{12,}=*)",
)
_QUOTED_VALUES = (
    rf"""{_NAME}{_ASSIGNED}{_QUOTE}([^\s"']{{6,}}[^\s"'\\]){_QUOTE}""",
    # The default of an environment variable.
    rf"""(?i:getenv|environ\.get|env\.fetch)\(["']\w*{_NAME}["'], ?["']([^\s"']{{7,}})["']""",
    rf"{_NAME}>([^\s<]{{7,}})</",
)
_BARE_VALUE = r"([^\s\"'`,;&{(\[][^\s\"'`,;&]{5,}[^\s\"'`,;&.:)}\]*])"
# As in an environment file, YAML, an INI file or a command.
_BARE_VALUES = (
    rf"\b[A-Z_]*(?:SECRET|TOKEN|(?:API|ACCESS|SECRET)_KEY)(?:=|: ){_BARE_VALUE}",
    rf"(?:{_PASSWORD_NAME}[ \t]*[:=][ \t]*|--password |ENV \w*PASSWORD ){_BARE_VALUE}",
    rf"[?&]\w*{_NAME}={_BARE_VALUE}",
)
# A password of letters alone. A short one is more likely a word, as in `errors.password = "required"`.
_LETTERS = (
    rf"""{_PASSWORD_NAME} ?= ?["']([A-Za-z]{{10,}})["']""",
    r"(?:PASSWORD|PASSWD|SECRET|SECRET_KEY)(?:=|: )([a-z]{8,})(?:[\s\"'`]|$)",
)
# What follows these is often an ordinary name, so it must look random.
_KEYS = (
    r"(?:^|[^A-Za-z0-9])((?:sk-|xox[abprs]-|whsec_|(?:gh[pousr]|github\\?_pat)\\?_)[\w.\\-]{19,}\w)",
    rf"(?:{_NAME}\s*[:=]\s*|(?:Bearer|Basic) )([\w+/.~-]{{19,}}[\w+/]=*\(?)",
)
_PLACEHOLDER = re.compile(rb"(?i)\$[{(a-z_].*|#?[{<\[].*[}>\]]|%[s(].*|[*x.]+|pass(?:word)?|pwd?|secret")
# A call or a subscript, a variable such as `new_password2`, or an attribute such as `settings.KEY_V2`.
_EXPRESSION = re.compile(
    rb"[&*]?[A-Za-z_][\w.:]*[(\[<].*|[a-z_]*(?i:pass(?:word)?|pwd)\d|[a-z_]{1,20}(?:\.[A-Za-z_]\w{0,30})+"
)
_VERSION = re.compile(rb"[~^]?\d+\.\d+\.\d+.*")
_WORD_OR_NUMBER = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
# The words of a name average about five characters, and the pieces of a random key about two.
_SHORTEST_AVERAGE_WORD = 3.2
_UNBROKEN_KEY = re.compile(rb"[a-z0-9]{20}|[A-Z0-9]{20}|[0-9a-f]{12}")
_UNBROKEN_PART = re.compile(rb"[A-Za-z0-9]{8,}")

_loading = threading.Lock()


def redact(text: str, *, keep_lines: bool = False) -> str:
    """Replaces each secret with `[redacted]`. Text with no secret comes back unchanged.

    With `keep_lines`, a secret of several lines is replaced line by line, so that line numbers stay true.

    Time is linear in the length of the text. A process's first call also loads the catalog, which takes a few seconds
    until the catalog is in the user's cache folder. So call it in a thread, not on the event loop.
    """
    if not text:
        return text
    data = text.encode(errors="surrogatepass")
    pieces, kept_from = [], 0
    for start, end in sorted({*_found_by_catalog(data), *_found_by_patterns(data)}):
        if _PLACEHOLDER.fullmatch(data, start, end):
            continue
        if start >= kept_from:
            pieces += [data[kept_from:start], _REDACTED]
        if keep_lines:
            pieces += [b"\n", _REDACTED] * data.count(b"\n", max(start, kept_from), end)
        kept_from = max(kept_from, end)
    return b"".join([*pieces, data[kept_from:]]).decode(errors="replace") if pieces else text


def load_catalog() -> Scanner:
    with _loading:
        return _scanner()


def _found_by_catalog(data: bytes) -> Iterator[Span]:
    scanner = load_catalog()
    # The scanner decodes what looks like UTF-16, and its offsets would then be into other bytes.
    source = data.replace(b"\0", b" ").replace("\ufeff".encode(), b"   ")
    for view in {source, _AFTER_A_WORD.sub(b" ", source)}:
        for offset in range(0, len(view), _WINDOW_BYTES - _OVERLAP_BYTES):
            for finding in scanner.scan(view[offset : offset + _WINDOW_BYTES]):
                # Findings that are not `visible` are the public halves of credentials, such as a client id.
                if finding.visible:
                    yield offset + finding.location["start_offset"], offset + finding.location["end_offset"]


@functools.cache
def _scanner() -> Scanner:
    return Scanner(Rules(), base64=False)


def _found_by_patterns(data: bytes) -> Iterator[Span]:
    for pattern, is_secret in _patterns():
        yield from (found.span(1) for found in pattern.finditer(data) if is_secret(found[1]))


@functools.cache
def _patterns() -> list[tuple[Any, Callable[[bytes], bool]]]:
    """Compiles the secret patterns, and pairs each with a check that a match must also pass to count as a secret."""
    kinds: list[tuple[tuple[str, ...], Callable[[bytes], bool]]] = [
        (_SECRETS, bool),
        (_QUOTED_VALUES, _could_be_a_password),
        (_BARE_VALUES, lambda value: _could_be_a_password(value) and not _EXPRESSION.fullmatch(value)),
        (_LETTERS, lambda value: b"password" not in value.lower()),
        (_KEYS, _looks_like_a_key),
    ]
    return [(re2.compile(pattern.encode()), is_secret) for patterns, is_secret in kinds for pattern in patterns]


def _could_be_a_password(value: bytes) -> bool:
    """Requires a letter and a digit, and no version number. A value without a digit is more likely a variable name."""
    return _has_letter_and_digit(value) and not _VERSION.fullmatch(value)


def _has_letter_and_digit(value: bytes) -> bool:
    return bool(re.search(rb"[A-Za-z]", value) and re.search(rb"[0-9]", value))


def _looks_like_a_key(value: bytes) -> bool:
    """Says whether a value looks like a random key, rather than a function call or a name like `kv_v2.s3_db_key`."""
    if value.endswith(b"("):
        return False
    if _UNBROKEN_KEY.search(value) and _has_letter_and_digit(value):
        return True
    return _looks_random(value) and any(map(_looks_random, _UNBROKEN_PART.findall(value)))


def _looks_random(value: bytes) -> bool:
    pieces = _WORD_OR_NUMBER.findall(value)
    has_both_cases = value not in (value.lower(), value.upper())
    is_mixed = has_both_cases or _has_letter_and_digit(value)
    return is_mixed and sum(map(len, pieces)) < _SHORTEST_AVERAGE_WORD * len(pieces)
