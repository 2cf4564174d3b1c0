"""The characters that a terminal or a spreadsheet would act on instead of showing."""

import re

# Controls, surrogates, Unicode's line breaks, and the marks that make text read in another order than it has.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Tabs and line feeds stay."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)
