"""Finds the parts in which two texts differ, in a time that has a bound whatever the texts are."""

import difflib
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

# A word or any other character, with the spaces before it. Only Latin, Greek and Cyrillic letters form words here,
# because scripts such as Chinese put no spaces between theirs.
_WORD = re.compile(r"\s*(?:[0-9A-Za-z_\u00c0-\u052f]+|\S)|\s+")
# `difflib` takes cubic time at worst. Longer texts are compared by lines, and the longest only at their two ends.
_MAX_PIECES = 1500


class TextChange(NamedTuple):
    """The same place in two texts. The two are equal where nothing changed."""

    original: str
    replayed: str

    def split(self, side: Literal["original", "replayed"]) -> tuple[str, str, str]:
        """Returns one side as the text before, within and after the mark that shows the difference."""
        text: str = getattr(self, side)
        words = text.strip()
        return text.partition(words) if words and self.original.strip() != self.replayed.strip() else (text, "", "")


def text_changes(original: str, replayed: str) -> list[TextChange]:
    """Splits both texts into stretches that are equal and stretches that differ, in order."""
    old, new = _WORD.findall(original), _WORD.findall(replayed)
    start = _shared_length(old, new)
    end = _shared_length(old[start:][::-1], new[start:][::-1])
    before, after = "".join(old[:start]), "".join(old[len(old) - end :])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if max(len(old), len(new)) > _MAX_PIECES:
        old, new = "".join(old).splitlines(keepends=True), "".join(new).splitlines(keepends=True)
    if max(len(old), len(new)) > _MAX_PIECES:
        middle = [TextChange("".join(old), "".join(new))]
    else:
        blocks = difflib.SequenceMatcher(None, old, new).get_opcodes()
        middle = [TextChange("".join(old[a:b]), "".join(new[c:d])) for _, a, b, c, d in blocks]
    return [each for each in (TextChange(before, before), *middle, TextChange(after, after)) if any(each)]


def _shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
