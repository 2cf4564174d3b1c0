"""Lists, validates and stores links between GitHub accounts and Wakeline users."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import wakeline
from wakeline.publisher.v1.admin_pb2 import LinkAccountsRequest, ListAccountLinksRequest
from wakeline.publisher.v1.connection_pb2 import AccountLink
from wakeline_cli import terminal
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.github.links_file import Row
from wakeline_cli.paging import iter_items
from wakeline_cli.text_files import BadFile

# As many as the service looks up on GitHub in one call.
_BATCH = 100
_SECONDS = 300
# How a refusal names the link at fault, and perhaps its field.
_PLACE = re.compile(r"links\[(\d+)\](?:\.(\w+)|:)")


def list_links(client: wakeline.Client, connection_id: str) -> Iterator[AccountLink]:
    return iter_items(
        client.github_admin.ListAccountLinks, ListAccountLinksRequest(connection_id=connection_id), "links"
    )


def resolve(client: wakeline.Client, connection_id: str, path: Path, rows: Sequence[Row]) -> list[AccountLink]:
    """Validates a file's links and looks up their account ids, without storing. Duplicates are dropped."""
    accounts: dict[int, Row] = {}
    for start in range(0, len(rows), _BATCH):
        with terminal.spinner(f"Checking accounts: {start:,} of {len(rows):,}"):
            checked = _checked(client, connection_id, path, rows[start : start + _BATCH])
        for row in checked:
            first = accounts.setdefault(row.link.github_account_id, row)
            if first.link.user != row.link.user:
                raise BadFile(path, f"Line {first.line} links the same account to {first.link.user}.", line=row.line)
    return [row.link for row in accounts.values()]


def store(client: wakeline.Client, connection_id: str, links: Sequence[AccountLink]) -> Sequence[AccountLink]:
    request = LinkAccountsRequest(connection_id=connection_id, links=links)
    with terminal.spinner("Linking"):
        return client.github_admin.LinkAccounts(request, timeout=_SECONDS).links


def link(client: wakeline.Client, connection_id: str, wanted: AccountLink) -> AccountLink:
    try:
        return store(client, connection_id, [wanted])[0]
    except (wakeline.InvalidArgument, wakeline.AlreadyExists) as error:
        exit_code = ExitCode.BAD_INPUT if isinstance(error, wakeline.InvalidArgument) else ExitCode.FAILED
        raise CliError(_describe_error(error, wanted), exit_code) from None


def _checked(client: wakeline.Client, connection_id: str, path: Path, rows: Sequence[Row]) -> list[Row]:
    request = LinkAccountsRequest(connection_id=connection_id, links=[row.link for row in rows], validate_only=True)
    try:
        links = client.github_admin.LinkAccounts(request, timeout=_SECONDS).links
    except (wakeline.InvalidArgument, wakeline.AlreadyExists) as error:
        if (place := _PLACE.search(error.message)) is None:
            raise
        row = rows[int(place[1])]
        raise BadFile(path, _describe_error(error, row.link), line=row.line) from None
    return [Row(row.line, found) for row, found in zip(rows, links, strict=True)]


def _describe_error(error: wakeline.WakelineError, refused: AccountLink) -> str:
    """Returns the service's first validation error, without the request's field names."""
    if not _PLACE.search(error.message):
        return error.message
    _, _, field, problem, *_ = _PLACE.split(error.message)
    subject = {"login": refused.login, "user": "The user"}.get(field, "")
    return f"{subject} {problem.strip()}".strip()
