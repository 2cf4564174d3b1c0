"""Renders a model's Markdown safely: HTML in it stays text, and no image or script is loaded."""

from collections.abc import Sequence
from html import escape

import nh3
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from wakeline_console.views.formats import visible

# Parsing is slow enough that a page of longer texts would keep its visitor waiting.
MAX_CHARACTERS = 32_000
# A link that is defined once is written out at each use, so a short text could make a page of any size.
_MAX_LINK_GROWTH = 8

_TAGS = "a blockquote br code em h1 h2 h3 h4 h5 h6 hr li ol p pre s strong table tbody td th thead tr ul"
# The parser already emits nothing else. This holds even if it one day does.
_CLEANER = nh3.Cleaner(
    tags=set(_TAGS.split()),
    attributes={"a": {"href"}, "ol": {"start"}},
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
    link_rel="noopener noreferrer nofollow",
)


def _image_as_link(_: object, tokens: Sequence[Token], index: int, *__: object) -> str:
    image = tokens[index]
    return f'<a href="{escape(str(image.attrs["src"]))}">[image: {escape(image.content or "untitled")}]</a>'


def _parser(*rules: str) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["strikethrough", *rules])
    parser.add_render_rule("image", _image_as_link)
    return parser


_WITH_TABLES, _WITHOUT_TABLES = _parser("table"), _parser()


def rendered(text: str) -> Markup:
    text = visible(text)
    if len(text) <= MAX_CHARACTERS:
        parser = _WITH_TABLES if _most_cells(text) <= len(text) else _WITHOUT_TABLES
        tokens = parser.parse(text)
        if _link_characters(tokens) <= _MAX_LINK_GROWTH * len(text):
            return Markup(_CLEANER.clean(parser.renderer.render(tokens, parser.options, {})))  # noqa: S704
    return Markup('<pre class="plain">\n{}</pre>').format(text)


def alters(text: str, page: Markup) -> bool:
    """Returns whether rendering the text as `page` dropped or changed any of its words."""
    return page.striptags().split() != visible(text).split()


def _most_cells(text: str) -> int:
    """Returns an upper bound on the table cells in the text.

    The parser pads each row to its table's width, so a few characters could otherwise produce a million cells.
    """
    cells = width = 0
    for line in text.split("\n"):
        if not line:
            width = 0
        elif "-" in line and not line.strip("|-:> \t"):
            width = max(width, line.count("|"))
        cells += width
    return cells


def _link_characters(tokens: Sequence[Token]) -> int:
    inline = (child for token in tokens for child in token.children or ())
    return sum(len(str(value)) for token in inline for value in token.attrs.values())
