"""Splits text into the terms that the index holds. Stored text and queries both go through `fold`.

A change to these rules needs a migration that clears and rebuilds the index.
"""

import itertools
import re
import unicodedata
from collections.abc import Iterator

# Folded text holds only words and these three characters. A joiner stands for the underscore or hyphen in an
# identifier. Bars surround each character of a script that is written without spaces, which makes it a word.
SPACE, JOINER, BAR = " ", "_", "|"
SEPARATORS = SPACE + JOINER + BAR

MAX_TERMS_PER_TEXT = 250_000
# Longer words share a term with all that begin alike. A match is checked against the text, so none is false.
_TERM_CHARACTERS = 40
# Long texts are read in slices, because one call into C holds the interpreter's lock until it returns.
_SLICE_CHARACTERS = 2**16
_MOST_CACHED_CHARACTERS = 2**16

_JOINERS = "_-\u2010"
# Accents, the vowel points of Hebrew and Arabic, and invisible characters that do not end a word.
_IGNORED = re.compile(
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u0670\u200c\u200d\u2060\ufe00-\ufe0f]"
)
# Letters that Unicode does not decompose into a base letter and an accent.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"})
_HANGUL_SYLLABLE = re.compile("[\uac00-\ud7a3]")
# Thai, Lao, Myanmar, Khmer, kana, Chinese characters and Hangul.
_UNSPACED_LETTER = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u31f0-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff]"
)
_EMOJI = re.compile("[\u2600-\u27bf\U0001f300-\U0001faff]")
_ADJACENT_CHARACTERS = re.compile(r"\|([^|])\|(?=\|([^|])\|)")


class _Folding(dict[int, str]):
    """A table for `str.translate`, which computes each character's folded form on first use."""

    def __missing__(self, code_point: int) -> str:
        character = chr(code_point)
        if not _HANGUL_SYLLABLE.match(character):
            character = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
        folded = "".join(map(_classified, _IGNORED.sub("", character).translate(_PLAIN_LETTERS)))
        if len(self) < _MOST_CACHED_CHARACTERS:
            self[code_point] = folded
        return folded


def _classified(character: str) -> str:
    is_letter = unicodedata.category(character)[0] in "LMN"
    if (is_letter and _UNSPACED_LETTER.match(character)) or _EMOJI.match(character):
        return BAR + character + BAR
    if is_letter:
        return character
    return JOINER if character in _JOINERS else SPACE


_FOLDING = _Folding()


def fold(text: str) -> str:
    """Removes case, accents and punctuation. Each character folds by itself, so offsets can be mapped back."""
    if len(text) <= _SLICE_CHARACTERS:
        return text.translate(_FOLDING)
    return "".join(fold(text[at : at + _SLICE_CHARACTERS]) for at in range(0, len(text), _SLICE_CHARACTERS))


def unfolded_offset(text: str, folded_offset: int) -> int:
    """Returns the index in `text` of the character that is at `folded_offset` in the folded text."""
    index = 0
    for length in (_SLICE_CHARACTERS, 256, 1):
        while index < len(text) and (size := len(fold(text[index : index + length]))) <= folded_offset:
            index, folded_offset = index + length, folded_offset - size
    return min(index, len(text))


def terms_of(folded: str) -> set[str]:
    """Returns the words of folded text, and each pair of words that a joiner or an unspaced script puts together."""
    terms: set[str] = set()
    for piece in _slices(folded):
        if BAR in piece:
            terms.update(map("".join, _ADJACENT_CHARACTERS.findall(piece)))
        compounds = set(piece.replace(BAR, SPACE).split(SPACE)) - {""}
        # Most are plain words, which are terms as they are.
        others = [each for each in compounds if JOINER in each or len(each) > _TERM_CHARACTERS]
        terms |= compounds.difference(others)
        for compound in others:
            parts = [part for part in compound.split(JOINER) if part]
            terms.update(term[:_TERM_CHARACTERS] for term in (*parts, *map(JOINER.join, itertools.pairwise(parts))))
        if len(terms) >= MAX_TERMS_PER_TEXT:
            break
    return terms


def _slices(folded: str) -> Iterator[str]:
    """Cuts folded text into slices that overlap, so that each term is whole in one of them."""
    for start in range(0, len(folded), _SLICE_CHARACTERS):
        yield folded[start : start + _SLICE_CHARACTERS + 4 * _TERM_CHARACTERS]
