"""Finds the definitions in a source file of any common language, from its indentation and the shape of its lines.

It needs no grammar, so it also reads a file that does not compile. It misreads code that is not indented.
"""

import enum
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wakeline_github_publisher.review_context import languages


class Kind(enum.Enum):
    FUNCTION = enum.auto()
    TYPE = enum.auto()
    # A constant, a variable outside any function, a field, or a member of an enumeration or a table.
    VALUE = enum.auto()


class Definition(NamedTuple):
    name: str
    kind: Kind
    line: int


_MODIFIERS = (
    r"(?:(?:export|default|declare|pub(?:\([\w ]+\))?|public|private|protected|internal|static|final|abstract|async"
    r"|unsafe|override|open|sealed|data|partial|readonly|inline|suspend|extern|typedef|local|case)\s+)*"
)
_NOT_A_STATEMENT = (
    r"(?!(?:if|else|elif|for|foreach|while|do|switch|case|catch|try|finally|except|with|return|throw|raise|new|await"
    r"|yield|assert|import|from|package|using|use|pass|break|continue|end|defer|go|select|match|when|default|function"
    r"|func|super|this|private|public|protected)\b)"
)
_SHAPES = [
    (kind, re.compile(_MODIFIERS + pattern, re.ASCII))
    for kind, pattern in [
        (Kind.FUNCTION, r"(?:const )?(?:defp?|func|fn|fun|function\*?|sub|rpc)\s+(?:\([^)]*\)\s*|\w+[.:])?(\w+)"),
        (Kind.TYPE, r"(?:enum )?(?:class|interface|struct|enum|union|trait|type|record|object|protocol)\s+(\w+)"),
        (Kind.TYPE, r"(?:module|defmodule|message|service|contract)\s+(\w+)"),
        (Kind.FUNCTION, r"(?:const |let |var )?(\w+)[^=(]*[=:]\s*(?:async\s*)?(?:function\b|(?:\(.*\)[^=]*|\w+\s*)=>)"),
        (Kind.VALUE, r"(?:const|let|var|val|static)\s+(?:mut\s+)?(\w+)\s*(?:[=:]|$)"),
        (Kind.VALUE, r"(?:#\s*define|const|var)\s+(\w+)\b(?!.*[;{]$)"),
    ]
]
# In the C family a function has no keyword: `static int name(`, or a method's `name(...) {`.
_BARE_FUNCTION = re.compile(
    _MODIFIERS
    + _NOT_A_STATEMENT
    + r"(?:(?:[\w.<>\[\],?*&:]++[ \t]++)+[*&]*(?:\w+::)*(\w+)\s*\(|(?:\w+::)*(\w+)\s*(?:<[^()]*>)?\((?![\"'`]))",
    re.ASCII,
)
_VALUE = re.compile(
    _MODIFIERS + _NOT_A_STATEMENT + r"""(?:["'](\w+)["']\s*[:,]|(\w+)(?:\??:\s|\s+=\s|\s*[,;]?\s*(?:(?://|#).*)?$))""",
    re.ASCII,
)
# Go writes a field's name before its type, and the C family after it.
_NAME_THEN_TYPE = re.compile(_NOT_A_STATEMENT + r"(\w+)(?:\s+[\w*\[<]|\()", re.ASCII)
_TYPE_THEN_NAME = re.compile(
    _MODIFIERS + _NOT_A_STATEMENT + r"(?:[\w.<>\[\],?*&:]++[ \t]++)+[*&]*\$?(\w+)\s*(?:[=;]|\{ get)", re.ASCII
)
_GO_RECEIVER = re.compile(r"func \((?:\w+ )?\*?(\w+)")
# Blocks that hold definitions without being one.
_GROUP = re.compile(
    r"(?:const|var|type) \(|(?:(?:unsafe )?impl|namespace|extension|(?:pub )?mod|module\.exports)\b|export default \{"
    r"|(?:public|private|protected):|(?:if|else|try|except)\b.*:$"
)
_COMMENT = re.compile(r"//|/\*|\*[ /]|\*$|#(?!\s*define)|--|<!--")
# Lines that go on with an earlier one, whatever their indentation.
_CONTINUATION = re.compile(r"[)\]{}]|(?:where|throws)(?:$|\s+\w)|end$")
_GO_LABEL = re.compile(r"\w+:$")
_MULTILINE_QUOTES = {"python": '"""', "jvm": '"""', "go": "`", "javascript": "`"}
_QUOTED_BACKTICK = re.compile(r"""\\`|"`"|'`'""")
# Matching takes more than linear time in a line's length.
_MAX_MATCHED_CHARACTERS = 160
_MAX_SIGNATURE_LINES = 40
_MAX_DEPTH = 100


def is_comment(text: str) -> bool:
    return bool(_COMMENT.match(text.lstrip()))


class Outline:
    """The nesting of a file's lines. Lines are numbered from 1, and 0 stands for the file itself."""

    def __init__(self, path: str, lines: Sequence[str]) -> None:
        self.lines = lines
        self._family = languages.family(path)
        self._parents = [0]
        # The lines that begin a statement or a declaration, by their parent.
        self._children: dict[int, list[int]] = {}
        self._starts: set[int] = set()
        self._in_strings: set[int] = set()
        self._ends: dict[int, int] = {}
        self._definitions: dict[int, Definition | None] = {}
        self._nest()

    def definition(self, number: int) -> Definition | None:
        """Returns what a line defines, unless that is local to a function."""
        if number not in self._definitions:
            is_visible = self._family and number in self._starts and self._holds_definitions(self._parents[number])
            self._definitions[number] = self._read_definition(number) if is_visible else None
        return self._definitions[number]

    def enclosing(self, number: int) -> Iterator[Definition]:
        """Yields the definitions that a line is part of, innermost first."""
        while 0 < number < len(self._parents):
            if found := self.definition(number):
                yield found
            number = self._parents[number]

    def owner(self, definition: Definition) -> str:
        """Returns the name of the type or table that a definition is a member of, if any."""
        if receiver := _GO_RECEIVER.match(self.lines[definition.line - 1]):
            return receiver[1]
        return next((outer.name for outer in self.enclosing(self._parents[definition.line])), "")

    def siblings(self, definition: Definition) -> Iterator[Definition]:
        """Yields the definitions of the same kind in the same block, nearest first."""
        others = sorted(self._children[self._parents[definition.line]], key=lambda line: abs(line - definition.line))
        found = (self.definition(line) for line in others if line != definition.line)
        return (sibling for sibling in found if sibling and sibling.kind is definition.kind)

    def is_nested(self, definition: Definition) -> bool:
        return bool(self._parents[definition.line])

    def is_code(self, number: int) -> bool:
        """Returns false for a blank line, a comment, and the inside of a string of several lines."""
        text = self.lines[number - 1].strip()
        return bool(text) and number not in self._in_strings and not is_comment(text)

    def end(self, definition: Definition) -> int:
        return self._ends.get(definition.line, definition.line)

    def signature_end(self, definition: Definition) -> int:
        depth = 0
        for number in range(definition.line, min(definition.line + _MAX_SIGNATURE_LINES, len(self.lines)) + 1):
            depth += self.lines[number - 1].count("(") - self.lines[number - 1].count(")")
            if depth <= 0:
                return number
        return definition.line

    def _nest(self) -> None:
        quote, in_string, last = _MULTILINE_QUOTES.get(self._family), False, 0
        open_lines: list[tuple[int, int]] = []
        for number, line in enumerate(self.lines, 1):
            text = line.lstrip()
            is_code = bool(text) and not in_string and not _COMMENT.match(text)
            starts = is_code and not _CONTINUATION.match(text) and not (self._family == "go" and _GO_LABEL.match(text))
            indent = len(line) - len(text)
            while is_code and open_lines and open_lines[-1][0] >= indent + (not starts):
                self._ends[open_lines.pop()[1]] = last
            self._parents.append(open_lines[-1][1] if open_lines else 0)
            if starts and len(open_lines) < _MAX_DEPTH:
                self._children.setdefault(self._parents[-1], []).append(number)
                self._starts.add(number)
                open_lines.append((indent, number))
            if in_string or (quote and text.startswith(quote)):
                self._in_strings.add(number)
            if in_string or is_code:
                in_string ^= bool(quote and quote in line and _QUOTED_BACKTICK.sub("", line).count(quote) % 2)
                last = number
        self._ends.update({number: last for _, number in open_lines})

    def _holds_definitions(self, parent: int) -> bool:
        if not parent:
            return True
        if found := self.definition(parent):
            return found.kind is not Kind.FUNCTION
        return bool(_GROUP.match(self._text(parent))) and self._holds_definitions(self._parents[parent])

    def _read_definition(self, number: int) -> Definition | None:
        text, parent = self._text(number), self._parents[number]
        outer = self.definition(parent)
        is_in_value = outer is not None and outer.kind is Kind.VALUE
        shapes = [*_SHAPES]
        if self._family == "go":
            shapes += [(Kind.VALUE, _VALUE), (Kind.VALUE, _NAME_THEN_TYPE)] if parent else []
        elif self._family in ("c", "jvm", "dotnet", "dart", "php", "schema", "solidity") and not is_in_value:
            shapes += [(Kind.FUNCTION, _BARE_FUNCTION), (Kind.VALUE, _VALUE), (Kind.VALUE, _TYPE_THEN_NAME)]
        elif self._family == "shell" or (
            self._family == "javascript" and parent and (not is_in_value or text.endswith("{"))
        ):
            shapes += [(Kind.FUNCTION, _BARE_FUNCTION), (Kind.VALUE, _VALUE)]
        else:
            shapes += [(Kind.VALUE, _VALUE)]
        for kind, shape in shapes:
            if (found := shape.match(text)) and not (name := found[found.lastindex or 0]).isdigit():
                return Definition(name, kind, number)
        return None

    def _text(self, number: int) -> str:
        return self.lines[number - 1].strip()[:_MAX_MATCHED_CHARACTERS]
