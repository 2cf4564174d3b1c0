"""The `wakeline search` command."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wakeline_cli import terminal
from wakeline_cli.commands import options
from wakeline_cli.commands.options import option
from wakeline_cli.commands.time_options import time_range
from wakeline_cli.platform_client import console_url, platform_client
from wakeline_cli.views import listing

if TYPE_CHECKING:
    import wakeline
    from wakeline.search.v1.service_pb2 import SearchRequest, SearchResult

_MAX_PAGE_SIZE = 100


def search(
    words: Annotated[list[str], options.argument("WORDS", "All must occur. Those in double quotes are a phrase.")],
    owner: options.OwnerFilter = None,
    agent: Annotated[str | None, option("NAME", "Only in this agent's runs, and their entries.")] = None,
    since: Annotated[
        str | None, option("TIME", "Only text since 2026-03-01, 2026-03-01T09:30 (UTC) or 7d ago.")
    ] = None,
    until: Annotated[str | None, option("TIME", "Only text written by this time.")] = None,
    only: Annotated[Literal["sessions", "runs"] | None, typer.Option(metavar="WHAT", help="Where to search.")] = None,
    limit: options.LimitOption = options.DEFAULT_LIMIT,
    tenant: options.TenantOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Find text in sessions and runs, the latest first, whatever its case and accents.

    Examples: `wakeline search refund T-1042`, `wakeline search '"full refund"' --owner ada --since 7d`
    """
    from wakeline.search.v1.service_pb2 import SearchRequest
    from wakeline_cli.views import search_results

    request = SearchRequest(
        query=" ".join(words),
        owner=owner or "",
        agent_id=agent or "",
        page_size=min(limit + 1, _MAX_PAGE_SIZE),
        **time_range(since, until),
    )
    with platform_client(tenant=tenant) as client:
        console = console_url()
        listing.show_limited(
            limit, _results(client, request, only), lambda found: search_results.show(found, console, as_json=as_json)
        )


def _results(
    client: "wakeline.Client", request: "SearchRequest", only: Literal["sessions", "runs"] | None
) -> Iterator["SearchResult"]:
    from wakeline import _sans_io, _search
    from wakeline_cli.paging import pages
    from wakeline_wording.search_results import STILL_INDEXING

    searchers = _search.Searchers(client)
    for number, page in enumerate(pages(lambda each: _sans_io.result(searchers, _search.page(each, only)), request)):
        if page.indexing and not number:
            terminal.warning(STILL_INDEXING)
        yield from page.results
