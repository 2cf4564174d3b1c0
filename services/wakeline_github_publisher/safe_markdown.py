"""Makes a model's Markdown safe to post under the App's name.

A model repeats what it read, so a pull request's author can choose its words. Those must not ping anyone,
command another bot, load an image or forge a marker. Code stays as it is.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

from wakeline._text import cut

_PARSER = MarkdownIt("commonmark")
# GitHub splits a table's cells before it looks for code, so the two can disagree on what is code.
_PARSERS = (_PARSER, MarkdownIt("commonmark").enable("table"))
_BREAK = "\N{ZERO WIDTH SPACE}"

_SUGGESTION_FENCE = re.compile(r"(?<=```|~~~)[ \t]*suggestion\b", re.IGNORECASE)
_CODE_SPAN = re.compile(r"(?<![`\\])(`{1,8})(?!`).{1,1000}?(?<!`)\1(?!`)")
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=[A-Za-z0-9])")
# Bots find their commands at the start of a line.
_COMMAND = re.compile(r"^([ \t]*)(?=/[A-Za-z][\w-]*(?:\s|$))", re.MULTILINE)
# The parser's time grows faster than their number, and no review needs this many links.
_MAX_BRACKETS = 400
_END_OF_TEXT = "end-of-text"


def inert(markdown: str) -> str:
    text = markdown.replace("\r\n", "\n").strip("\n")
    if "\r" in text or "\0" in text:
        text = without_suggestions(text.replace("\r", "\n").replace("\0", "\ufffd"))
    if text.count("[") > _MAX_BRACKETS:
        return fenced(text)
    lines = text.split("\n")
    blocks = [token for token in _PARSER.parse(text) if token.type in ("fence", "code_block") and token.map]
    in_code = {number for block in blocks if block.map for number in range(*block.map)}
    safe = "\n".join(line if number in in_code else _inert_line(line) for number, line in enumerate(lines))
    # The patterns above only approximate Markdown, so a parser has the last word. What it doubts becomes code.
    closed = f"{safe}\n{blocks[-1].markup}" if blocks else safe
    return next((candidate for candidate in (safe, closed) if _is_harmless(candidate)), fenced(text))


def without_suggestions(markdown: str) -> str:
    """For text that was altered: GitHub shows its suggested changes as plain code, with no button to commit them."""
    return _SUGGESTION_FENCE.sub("", markdown)


def fenced(text: str, info: str = "") -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    lines = text if not text or text.endswith("\n") else f"{text}\n"
    return f"{fence}{info}\n{lines}{fence}"


def code(text: str) -> str:
    """One line of literal text, such as a path."""
    ticks = "`" * (_longest_backticks(text) + 1)
    line = re.sub(r"[\x00-\x1f\x7f]", "\ufffd", text)
    return f"{ticks} {line} {ticks}" if "`" in line else f"{ticks}{line}{ticks}"


def fit(blocks: Iterable[str], max_bytes: int, note: str) -> str:
    """Blocks that are inert alone may not be together: indented code after a list is that list's prose."""
    text = _joined(blocks, max_bytes, note)
    return text if _is_harmless(text) else fenced(cut(text, max_bytes // 3 - 4))


def _joined(blocks: Iterable[str], max_bytes: int, note: str) -> str:
    """Joins whole blocks. Only one that could never fit is itself cut, or nothing of it would be shown."""
    kept: list[str] = []
    room = max_bytes - len(note.encode()) - 2
    for block in filter(None, blocks):
        size = len(block.encode())
        if size + 2 > room:
            beginning = _beginning(block, room - 2) if size > max_bytes else ""
            return "\n\n".join(filter(None, [*kept, beginning, note]))
        room -= size + 2
        kept.append(block)
    return "\n\n".join(kept)


def _beginning(block: str, max_bytes: int) -> str:
    """Cut between characters, and made inert again: the cut may leave a fence open, or turn code into prose."""
    size = max_bytes
    while size > 0:
        text = inert(without_suggestions(block.encode()[:size].decode(errors="ignore")))
        if len(text.encode()) <= max_bytes:
            return text
        size = size * 9 // 10
    return ""


def blocks_of(markdown: str) -> list[str]:
    """The top-level blocks of inert text, each of which stands alone."""
    lines = markdown.split("\n")
    starts = sorted({0, *(token.map[0] for token in _PARSER.parse(markdown) if token.level == 0 and token.map)})
    return ["\n".join(lines[a:b]).strip("\n") for a, b in zip(starts, [*starts[1:], len(lines)], strict=True)]


def _inert_line(line: str) -> str:
    pieces, end = [], 0
    for span in _CODE_SPAN.finditer(line):
        pieces += [_inert_prose(line[end : span.start()]), span[0]]
        end = span.end()
    return _COMMAND.sub(rf"\1{_BREAK}", "".join([*pieces, _inert_prose(line[end:])]))


def _inert_prose(prose: str) -> str:
    prose = re.sub(r"&(?=#|commat;)", "&amp;", prose).replace("<", "&lt;").replace("![", f"!{_BREAK}[")
    # Under a footnote, GitHub reads indented lines as prose.
    prose = prose.replace("[^", f"[{_BREAK}^")
    return _MENTION.sub(f"@{_BREAK}", prose)


def _is_harmless(markdown: str) -> bool:
    return all(_reads_as_harmless(parser, markdown) for parser in (_PARSERS if "|" in markdown else _PARSERS[:1]))


def _reads_as_harmless(parser: MarkdownIt, markdown: str) -> bool:
    """Also that it leaves no block open, which would swallow whatever follows it."""
    tokens = parser.parse(f"{markdown}\n\n{_END_OF_TEXT}")
    if len(tokens) < 3 or tokens[-2].content != _END_OF_TEXT or tokens[-1].level:
        return False
    return not any(
        token.type in ("html_block", "html_inline", "image")
        or (token.type == "text" and _MENTION.search(token.content))
        for token in _flattened(tokens)
    )


def _flattened(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from _flattened(token.children or ())


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
