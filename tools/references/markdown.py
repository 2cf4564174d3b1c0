"""Writes the Markdown tables and text of the reference pages."""

from collections.abc import Iterable, Iterator, Sequence

Blocks = Iterator[str]


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Returns a Markdown table without its empty columns, or nothing if it has no rows."""
    rows = list(rows)
    kept = [index for index in range(len(headings)) if any(row[index] for row in rows)]

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cells[index].split()).replace("|", "\\|") for index in kept) + " |"

    return "\n".join([line(headings), "|---" * len(kept) + "|", *map(line, rows)]) if rows else ""


def number(value: float) -> str:
    return f"{int(value):,}" if value == int(value) else f"{value:,g}"


def size(count: int) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale and count % scale == 0:
            return f"{count // scale:,} {unit}"
    return f"{count:,} bytes"


def code(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)
