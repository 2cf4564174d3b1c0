"""Removes passwords, keys and tokens from text that is about to be stored or published.

Kingfisher's catalog knows the credentials of several hundred providers. It is written for source files, so the few
patterns here add what prose needs: a credential quoted in part, a password with no shape, and Wakeline's own tokens.
"""

import functools
import re
import threading
from collections.abc import Iterator

import re2
from kingfisher_sdk import Rules, Scanner

_REDACTED = b"[redacted]"

Span = tuple[int, int]

# Some of the catalog's rules take quadratic time, so it scans overlapping windows, which keeps the total linear.
_WINDOW_BYTES = 32 * 1024
_OVERLAP_BYTES = 4 * 1024
# The catalog expects a space or a quote after a key. In a sentence, punctuation or Markdown follows it.
_AFTER_A_WORD = re.compile(rb"[,()\[\]<>*|!?]|[.:](?![^\s.:])")

_NAME = r"(?i:password|passwd|passphrase|secret|token|(?:api|access|secret|private)[_-]?key)"
# In each pattern, the one group is the secret.
_SECRETS = [
    re2.compile(pattern.encode())
    for pattern in (
        r"[A-Za-z0-9]://[^\s:/?#@]*:([^\s/?#\"'`]+)@[\w\[$%{<]",
        r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])*[A-Za-z0-9+/]{16}"
        r"(?:(?:\s|\\[rn])*[A-Za-z0-9+/=]{16,})*[A-Za-z0-9+/=]*)",
        r"((?:gh[pousr]|wlr)\\?_[A-Za-z0-9]{36}[\w-]*)",
        r"\b((?:AKIA|ASIA)[0-9A-Z]{16})\b",
        r"[?&;](?i:password|pwd)=([^\s&;\"'`]+)",
    )
]
# What follows these may also be the name of a variable or of a header, so it must have a letter and a digit.
_PASSWORDS = [
    re2.compile(pattern.encode())
    for pattern in (
        rf"""{_NAME}["']?\s*(?::=|=>|[:=])\s*["']([^\s"']{{7,}})["']""",
        r"\b[A-Z_]*(?:PASSWORD|PASSWD|SECRET|TOKEN|API_KEY)=([^\s\"'`(\[]{7,})(?:[\s\"'`]|$)",
    )
]
# What follows these is often an ordinary name, so it must look random.
_KEYS = [
    re2.compile(pattern.encode())
    for pattern in (
        r"(?:^|[^A-Za-z0-9])((?:sk-|xox[abprs]-|(?:gh[pousr]|github\\?_pat)\\?_)[\w.\\-]{19,}\w)",
        rf"(?:{_NAME}\s*[:=]\s*|(?:Bearer|Basic) )([\w+/.~-]{{19,}}[\w+/]=*)",
    )
]
_PLACEHOLDER = re.compile(rb"(?i)\$[{(a-z_].*|[{<\[].*[}>\]]|%[s(].*|[*x.]+|pass(?:word)?|pwd?|secret")
_WORD_OR_NUMBER = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
# The words of a name average about five characters, and the pieces of a random key about two.
_SHORTEST_AVERAGE_WORD = 3.2
_UNBROKEN_KEY = re.compile(rb"[A-Za-z0-9]{32}")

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


def _found_by_catalog(data: bytes) -> Iterator[Span]:
    with _loading:
        scanner = _scanner()
    # The scanner decodes what looks like UTF-16, and its offsets would then be into other bytes.
    source = data.replace(b"\0", b" ").replace("\ufeff".encode(), b"   ")
    for view in {source, _AFTER_A_WORD.sub(b" ", source)}:
        for offset in range(0, len(view), _WINDOW_BYTES - _OVERLAP_BYTES):
            for finding in scanner.scan(view[offset : offset + _WINDOW_BYTES]):
                # The others are the public halves of credentials, such as a client's id.
                if finding.visible:
                    yield offset + finding.location["start_offset"], offset + finding.location["end_offset"]


@functools.cache
def _scanner() -> Scanner:
    return Scanner(Rules(), base64=False)


def _found_by_patterns(data: bytes) -> Iterator[Span]:
    for patterns, is_secret in ((_SECRETS, bool), (_PASSWORDS, _has_letter_and_digit), (_KEYS, _looks_random)):
        for pattern in patterns:
            yield from (found.span(1) for found in pattern.finditer(data) if is_secret(found[1]))


def _has_letter_and_digit(value: bytes) -> bool:
    return bool(re.search(rb"[A-Za-z]", value) and re.search(rb"[0-9]", value))


def _looks_random(value: bytes) -> bool:
    if _UNBROKEN_KEY.search(value) and _has_letter_and_digit(value):
        return True
    pieces = _WORD_OR_NUMBER.findall(value)
    has_both_cases = value not in (value.lower(), value.upper())
    is_mixed = has_both_cases or _has_letter_and_digit(value)
    return is_mixed and sum(map(len, pieces)) < _SHORTEST_AVERAGE_WORD * len(pieces)
