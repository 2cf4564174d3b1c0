"""Sanitizes a model's Markdown before it is shown on GitHub.

A model repeats what it read, so a pull request's author can choose its words. That text must not mention anyone,
command another bot, load an image or forge a marker. Code blocks and code spans are left unchanged.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

from wakeline._ids_and_utf8 import cut

_PARSER = MarkdownIt("commonmark")
# GitHub splits a table's cells before it looks for code, so the two can disagree on what is code.
_PARSERS = (_PARSER, MarkdownIt("commonmark").enable("table"))
_BREAK = "\N{ZERO WIDTH SPACE}"

_SUGGESTION_FENCE = re.compile(r"(?<=```|~~~)[ \t]*suggestion\b", re.IGNORECASE)
_CODE_SPAN = re.compile(r"(?<![`\\])(`{1,8})(?!`).{1,1000}?(?<!`)\1(?!`)")
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=[A-Za-z0-9])")
# Bots find their commands at the start of a line.
_COMMAND = re.compile(r"^([ \t]*)(?=/[A-Za-z][\w-]*(?:\s|$))", re.MULTILINE)
# Parsing time grows faster than the number of brackets, and no review needs this many links.
_MAX_BRACKETS = 400
_END_OF_TEXT = "end-of-text"
_SENTENCE_END = re.compile(r"(?<!\b[a-z]\.[a-z])[.!?](?= )|[\u3002\uff01\uff1f]")
_MAX_SENTENCE_CHARS = 200


def sanitize(markdown: str) -> str:
    text = markdown.replace("\r\n", "\n").strip("\n")
    if "\r" in text or "\0" in text:
        text = without_suggestions(text.replace("\r", "\n").replace("\0", "\ufffd"))
    if text.count("[") > _MAX_BRACKETS:
        return fenced(text)
    lines = text.split("\n")
    blocks = [token for token in _PARSER.parse(text) if token.type in ("fence", "code_block") and token.map]
    in_code = {number for block in blocks if block.map for number in range(*block.map)}
    safe = "\n".join(line if number in in_code else _sanitize_line(line) for number, line in enumerate(lines))
    # The patterns only approximate Markdown, so a parser checks the result. Text that fails is fenced as code.
    closed = f"{safe}\n{blocks[-1].markup}" if blocks else safe
    return next((candidate for candidate in (safe, closed) if _is_safe(candidate)), fenced(text))


def first_sentence(markdown: str) -> str:
    """Returns the first sentence of a text's prose as one sanitized line, with no formatting but its code spans."""
    tokens = _PARSER.parse(markdown[: 5 * _MAX_SENTENCE_CHARS])
    pieces, room = [], _MAX_SENTENCE_CHARS
    for token in next((each.children for each in tokens if each.children), []):
        text = " " if token.type.endswith("break") else token.content
        is_code = token.type == "code_inline"
        end = None if is_code else _SENTENCE_END.search(text)
        text = text[: end.end()] if end else text
        shown = text[:room]
        pieces.append(code(shown) if is_code else _sanitize_prose(re.sub(r"[\\`*_~\[\]]", r"\\\g<0>", shown)))
        room -= len(shown)
        if end or not room:
            pieces.append("" if end and shown == text else "…")
            break
    line = " ".join("".join(pieces).split())
    return line if _is_safe(f"- {line}") else ""


def without_suggestions(markdown: str) -> str:
    """Turns `suggestion` fences into plain code fences, so that GitHub offers no button to commit altered code."""
    return _SUGGESTION_FENCE.sub("", markdown)


def fenced(text: str, info: str = "") -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    lines = text if not text or text.endswith("\n") else f"{text}\n"
    return f"{fence}{info}\n{lines}{fence}"


def code(text: str) -> str:
    """Formats one line of literal text, such as a path, as a Markdown code span."""
    ticks = "`" * (_longest_backticks(text) + 1)
    line = re.sub(r"[\x00-\x1f\x7f]", "\ufffd", text)
    return f"{ticks} {line} {ticks}" if "`" in line else f"{ticks}{line}{ticks}"


def fit(blocks: Iterable[str], max_bytes: int, note: str) -> str:
    """Joins sanitized blocks within a size limit, and checks them again: indented code after a list becomes prose."""
    text = _joined(blocks, max_bytes, note)
    return text if _is_safe(text) else fenced(cut(text, max_bytes // 3 - 4))


def _joined(blocks: Iterable[str], max_bytes: int, note: str) -> str:
    """Joins as many whole blocks as fit. A block is truncated only if it could never fit whole."""
    kept: list[str] = []
    remaining = max_bytes - len(note.encode()) - 2
    for block in filter(None, blocks):
        size = len(block.encode())
        if size + 2 > remaining:
            beginning = _truncate_block(block, remaining - 2) if size > max_bytes else ""
            return "\n\n".join(filter(None, [*kept, beginning, note]))
        remaining -= size + 2
        kept.append(block)
    return "\n\n".join(kept)


def _truncate_block(block: str, max_bytes: int) -> str:
    """Truncates a block and sanitizes it again, because the cut may leave a fence open or turn code into prose."""
    size = max_bytes
    while size > 0:
        text = sanitize(without_suggestions(block.encode()[:size].decode(errors="ignore")))
        if len(text.encode()) <= max_bytes:
            return text
        size = size * 9 // 10
    return ""


def blocks_of(markdown: str) -> list[str]:
    """Splits sanitized Markdown into its top-level blocks, such as paragraphs, lists and code fences."""
    lines = markdown.split("\n")
    starts = sorted({0, *(token.map[0] for token in _PARSER.parse(markdown) if token.level == 0 and token.map)})
    return ["\n".join(lines[a:b]).strip("\n") for a, b in zip(starts, [*starts[1:], len(lines)], strict=True)]


def _sanitize_line(line: str) -> str:
    pieces, end = [], 0
    for span in _CODE_SPAN.finditer(line):
        pieces += [_sanitize_prose(line[end : span.start()]), span[0]]
        end = span.end()
    return _COMMAND.sub(rf"\1{_BREAK}", "".join([*pieces, _sanitize_prose(line[end:])]))


def _sanitize_prose(prose: str) -> str:
    prose = re.sub(r"&(?=#|commat;)", "&amp;", prose).replace("<", "&lt;").replace("![", f"!{_BREAK}[")
    # Under a footnote, GitHub reads indented lines as prose.
    prose = prose.replace("[^", f"[{_BREAK}^")
    return _MENTION.sub(f"@{_BREAK}", prose)


def _is_safe(markdown: str) -> bool:
    return all(_parses_as_safe(parser, markdown) for parser in (_PARSERS if "|" in markdown else _PARSERS[:1]))


def _parses_as_safe(parser: MarkdownIt, markdown: str) -> bool:
    """Returns whether the parser finds no HTML, image, mention, or open block that would swallow later text."""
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
