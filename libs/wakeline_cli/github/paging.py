"""Reads the publisher's lists across their pages, and finds an id in them by its beginning."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import wakeline
from wakeline_cli.errors import CliError, ExitCode

T = TypeVar("T")

_PAGE_SIZE = 200
_SHORTEST_PREFIX = 4
_MOST_SEARCHED = 10_000


def every(method: Callable[[Any], Any], request: Any, field: str) -> Iterator[Any]:
    if hasattr(request, "page_size"):
        request.page_size = _PAGE_SIZE
    while True:
        page = method(request)
        yield from getattr(page, field)
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def by_prefix(call: Callable[[str], T], given: str, ids: Iterable[str]) -> T:
    """Calls with the id as given, or else with the only one of the latest `ids` that begins so."""
    try:
        return call(given)
    except wakeline.NotFound:
        if len(given) < _SHORTEST_PREFIX:
            raise
        matches = [each for each in islice(ids, _MOST_SEARCHED) if each.startswith(given)]
        if not matches:
            raise
    if len(matches) > 1:
        raise CliError(f"{len(matches)} ids begin with {given}. Give more of the id.", ExitCode.BAD_INPUT)
    return call(matches[0])
