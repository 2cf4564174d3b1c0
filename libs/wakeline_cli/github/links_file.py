"""Parses a CSV file that maps GitHub accounts to Wakeline users."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wakeline.publisher.v1.connection_pb2 import AccountLink
from wakeline_cli.github.repositories import is_id
from wakeline_cli.text_files import BadFile, read_text

MAX_LINKS = 10_000

_DELIMITERS = ",;\t|"
_COLUMNS = {
    **dict.fromkeys(("login", "githublogin"), "login"),
    **dict.fromkeys(("id", "githubid", "githubaccountid"), "id"),
    "user": "user",
}
_LOGIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}(\[bot\])?")


@dataclass(frozen=True)
class Row:
    line: int
    link: AccountLink


def parse_link(*, login: str = "", account_id: str = "", user: str) -> AccountLink:
    """Validates and builds an account link. Raises `ValueError` with a message for the user."""
    # A data frame writes a column of ids with gaps as 583231.0.
    login, account_id = login.removeprefix("@"), re.sub(r"(?<=[0-9])\.0+$", "", account_id)
    if not (login or account_id):
        raise ValueError("A login or an id is needed.")
    if login and not _LOGIN.fullmatch(login):
        raise ValueError(f"{login[:100]!r} is not a GitHub login.")
    if account_id and not is_id(account_id):
        raise ValueError(f"{account_id[:100]!r} is not an account's id, which has only digits.")
    if not user:
        raise ValueError("The user is missing.")
    if not user.isprintable():
        raise ValueError(f"The user {user[:100]!r} has a line break or an invisible character.")
    return AccountLink(login=login, github_account_id=int(account_id or 0), user=user)


def read_links(path: Path) -> list[Row]:
    lines = io.StringIO(read_text(path)).readlines()
    start, delimiter, header = _header(path, lines)
    rows = []
    for line, cells in _records(path, lines, start, delimiter):
        if _columns(cells) == header:
            continue
        if any(cells[len(header) :]):
            raise BadFile(
                path, f"The row has more cells than the header. Quote one that holds {delimiter!r}.", line=line
            )
        named = dict(zip(header, cells, strict=False))
        try:
            link = parse_link(login=named.get("login", ""), account_id=named.get("id", ""), user=named.get("user", ""))
        except ValueError as error:
            raise BadFile(path, str(error), line=line) from None
        rows.append(Row(line, link))
    if not rows:
        raise BadFile(path, "The file has a header and no links.")
    if len(rows) > MAX_LINKS:
        raise BadFile(path, f"A file holds at most {MAX_LINKS:,} links. Split it.", line=rows[MAX_LINKS].line)
    return rows


def _header(path: Path, lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """Finds the header, and returns its line number, delimiter and column names. An unknown column is ""."""
    for number, line in enumerate(lines, 1):
        if line.startswith("#"):
            continue
        splits = {delimiter: [cell.strip(" \t\n\"'") for cell in line.split(delimiter)] for delimiter in _DELIMITERS}
        for delimiter, cells in splits.items():
            if "user" in _columns(cells) and {"login", "id"}.intersection(_columns(cells)):
                header = _columns(next(_records(path, [line], 0, delimiter))[1])
                if twice := next((name for name in header if name and header.count(name) > 1), None):
                    raise BadFile(path, f"Two columns give the {twice}.", line=number)
                return number, delimiter, header
        # A title is skipped. A row that could be a link is not, or it would be lost without a word.
        if any(sum(map(bool, cells)) > 1 and _LOGIN.fullmatch(cells[0].lstrip("@")) for cells in splits.values()):
            raise BadFile(path, "Expected a header, such as login,user or id,user.", line=number)
    raise BadFile(path, "Expected a header, such as login,user or id,user.", line=1)


def _columns(cells: Sequence[str]) -> list[str]:
    return [_COLUMNS.get(re.sub(r"[\W_]", "", cell).lower(), "") for cell in cells]


def _records(path: Path, lines: Sequence[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yields each row after line `start` with its line number, skipping blank rows and comments."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells) and not lines[line - 1].startswith("#"):
                yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise BadFile(path, f"The row is not CSV ({error}). Check its quotes.", line=line) from None
