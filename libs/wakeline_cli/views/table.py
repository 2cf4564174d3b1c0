"""Prints a table.

In a pipe, each row is one line and nothing is cut. On a terminal, rich lays the table out. If it is too wide, ids are
shortened to unique prefixes, then the last column wraps or moves under its row, and finally each row becomes a block.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from wakeline_cli import terminal

_GAP = 2
# rich takes about a millisecond for each row, so a longer list is printed as it is in a pipe.
_MAX_RICH_ROWS = 500
_NOTHING = "-"
_NUMBER = re.compile(r"(at least )?[0-9][0-9,]*|unknown")
_GENERATED_ID = re.compile(r"[0-9a-f-]{20,}")
_TIME = re.compile(r"(\d{4})-(\d\d-\d\d \d\d:\d\d):\d\d UTC")
_SHORTEST_ID = 8
_NARROWEST_WRAP = 24
_UNDER = "    "

# A heading, and then its cells.
Column = list[str]


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = [[one_line(cell) or _NOTHING for cell in column] for column in zip(heading, *rows, strict=True)]
    if terminal.stdout.is_terminal and len(columns[0]) <= _MAX_RICH_ROWS:
        lines = _fit(columns, terminal.width())
    else:
        padded = [_padded(column, columns) for column in columns]
        lines = [(" " * _GAP).join(row) for row in zip(*padded, strict=True)]
    first, *rest = (line.rstrip() for line in lines)
    terminal.stdout.print((first, "bold"), "".join(f"\n{line}" for line in rest))


def one_line(value: object) -> str:
    """Collapses a value to one printable line, so that a user's text cannot look like another row or field."""
    return terminal.printable(" ".join(str(value).split()))


def _fit(columns: Sequence[Column], width: int) -> list[str]:
    if _width(columns) <= width:
        return _render(columns, width)
    short = [_short_times(_short_ids(column)) for column in columns]
    room = width - _width(short[:-1]) - _GAP
    longest_word = max(_cells(word) for cell in short[-1] for word in cell.split())
    if room >= min(max(_NARROWEST_WRAP, longest_word), _width(short[-1:])):
        return _render(short, width)
    if room >= -_GAP:
        lines = []
        for line, last in zip(_render(short[:-1], width), short[-1], strict=True):
            under = [] if last == _NOTHING else _render([[last]], width - len(_UNDER))
            lines += [line, *(_UNDER + each for each in under)]
        return lines
    headings, *rows = zip(*columns, strict=True)
    blocks = [[*headings, ""] * len(rows), [cell for row in rows for cell in (*row, "")]]
    return _render(blocks, _width(blocks))[:-1]


def _render(columns: Sequence[Column], width: int) -> list[str]:
    """Lays columns out with rich. Only the last column wraps, and no cell is read as markup."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, _GAP))
    for column in columns:
        grid.add_column(
            justify="right" if _aligns_right(column, columns) else "left",
            no_wrap=column is not columns[-1],
            overflow="fold",
        )
    for row in zip(*columns, strict=True):
        grid.add_row(*map(Text, row))
    return [
        "".join(each.text for each in line) for line in Console(width=width, height=1).render_lines(grid, pad=False)
    ]


def _aligns_right(column: Column, columns: Sequence[Column]) -> bool:
    return column is not columns[0] and len(column) > 1 and all(map(_NUMBER.fullmatch, column[1:]))


def _padded(column: Column, columns: Sequence[Column]) -> Column:
    width = _width([column])
    if _aligns_right(column, columns):
        return [cell.rjust(width) for cell in column]
    return [cell + " " * (width - _cells(cell)) for cell in column]


def _short_ids(column: Column) -> Column:
    """Shortens generated ids to prefixes that are unique in the column. Every command accepts a prefix."""
    ids = {cell for cell in column[1:] if _GENERATED_ID.fullmatch(cell)}
    length = _SHORTEST_ID
    while len({each[:length] for each in ids}) < len(ids):
        length += 1
    return [cell[:length] if cell in ids else cell for cell in column]


def _short_times(column: Column) -> Column:
    times = [found for cell in column[1:] if (found := _TIME.fullmatch(cell))]
    if not times or len(times) < len(column) - 1:
        return column
    this_year = all(int(each[1]) == datetime.now(UTC).year for each in times)
    return [f"{column[0]} UTC", *(each[2] if this_year else f"{each[1]}-{each[2]}" for each in times)]


def _width(columns: Sequence[Column]) -> int:
    return sum(max(map(_cells, column)) for column in columns) + _GAP * (len(columns) - 1)


def _cells(text: str) -> int:
    """Returns the text's width in terminal cells."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
