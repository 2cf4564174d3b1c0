"""Stores a file's links, all or none."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import wakeline
from wakeline.publisher.v1.admin_pb2 import LinkAccountsRequest, ListAccountLinksRequest
from wakeline.publisher.v1.connection_pb2 import AccountLink
from wakeline_cli import terminal
from wakeline_cli.github.links_file import Row
from wakeline_cli.github.paging import every
from wakeline_cli.github.text_files import BadFile

# As many as the service looks up on GitHub in one call.
_BATCH = 100
_SECONDS = 300


def links_of(client: wakeline.Client, connection_id: str) -> Iterator[AccountLink]:
    return every(client.github_admin.ListAccountLinks, ListAccountLinksRequest(connection_id=connection_id), "links")


def resolve(client: wakeline.Client, connection_id: str, path: Path, rows: Sequence[Row]) -> list[AccountLink]:
    """Each account once, with its id. Stores nothing."""
    accounts: dict[int, Row] = {}
    for start in range(0, len(rows), _BATCH):
        if len(rows) > _BATCH:
            terminal.progress(f"Checking accounts: {start:,} of {len(rows):,}")
        for row in _checked(client, connection_id, path, rows[start : start + _BATCH]):
            first = accounts.setdefault(row.link.github_account_id, row)
            if first.link.user != row.link.user:
                raise BadFile(path, f"Line {first.line} links the same account to {first.link.user}.", line=row.line)
    return [row.link for row in accounts.values()]


def store(client: wakeline.Client, connection_id: str, links: Sequence[AccountLink]) -> Sequence[AccountLink]:
    request = LinkAccountsRequest(connection_id=connection_id, links=links)
    return client.github_admin.LinkAccounts(request, timeout=_SECONDS).links


def _checked(client: wakeline.Client, connection_id: str, path: Path, rows: Sequence[Row]) -> list[Row]:
    """A batch that is refused is halved until the line at fault stands alone."""
    request = LinkAccountsRequest(connection_id=connection_id, links=[row.link for row in rows], validate_only=True)
    try:
        links = client.github_admin.LinkAccounts(request, timeout=_SECONDS).links
    except (wakeline.InvalidArgument, wakeline.NotFound, wakeline.AlreadyExists) as error:
        if len(rows) == 1:
            raise BadFile(path, error.message.replace("links[0].", "The "), line=rows[0].line) from None
        halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        return [row for half in halves for row in _checked(client, connection_id, path, half)]
    return [Row(row.line, link) for row, link in zip(rows, links, strict=True)]
