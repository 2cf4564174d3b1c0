"""Seeded random input. `FUZZ_SEED` picks other cases, and `FUZZ_TIMES` multiplies their number."""

import os
from random import Random

_PIECES = (
    *("", " ", "a", "0", "-1", "1.5", "9" * 30, ".", "..", "/", "a/b", "a/b#1", "0.1", "1.1.1", "name", "settings."),
    *("\0", "\n", "\r\n", "\t", "\x1b[2J", "\x7f", "\x85", "\u2028", "\ufeff", "\u202e", "\uffff", "\U0010ffff"),
    *("é", "e\u0301", "İ", "ß", "٣", "²", "🙂", "👩‍👩‍👧"),
    *("'", '"', "\\", "%", "%s", "%zz", "_", "*", "**", "[", "[z-a]", "!", "{", "{}", "$1", ":a", "?", "#", "&", ";--"),
    *("null", "NaN", "[]", '{"a":1}', '"\\ud800"', "[" * 50, "```", "<!--", "<b>", "@all", "@@ -1 +1 @@"),
)


def seeded(name):
    return Random(f"{os.environ.get('FUZZ_SEED', '0')} {name}")


def rounds(usual):
    return usual * int(os.environ.get("FUZZ_TIMES", "1"))


def awkward_text(random):
    """Generates text with troublesome characters. It is never a URL, so it cannot cause a network request."""
    return "".join(random.choices(_PIECES, k=random.choice([1, 1, 2, 3, 8])))


def damaged(random, data):
    """Returns the data with a few bytes flipped, removed, repeated or inserted."""
    data = bytearray(data)
    for _ in range(random.randint(1, 3)):
        start = random.randrange(len(data) + 1)
        end = start + random.choice([0, 1, 1, 4, 30, len(data)])
        choices = [b"", random.randbytes(1), data[start:end] * 2, awkward_text(random).encode()]
        data[start:end] = random.choice(choices)
    return bytes(data)


def reshaped(random, document):
    """A JSON document with one value, at any depth, left out or replaced by one of any type."""
    if isinstance(document, dict | list) and document and random.random() < 0.93:
        changed = document.copy()
        key = random.choice(list(document) if isinstance(document, dict) else range(len(document)))
        if random.random() < 0.05:
            del changed[key]
        else:
            changed[key] = reshaped(random, document[key])
        return changed
    numbers = [0, -1, 2**31, 2**63, 10**400, 0.5, 1e308, float("nan"), float("inf")]
    texts = [awkward_text(random), awkward_text(random), "\ud800", "-1", str(2**64)]
    return random.choice([None, True, [], {}, [None], [[]], [document], {"": document}, *numbers, *texts])
