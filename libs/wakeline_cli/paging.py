"""Iterates over the results of a paginated list RPC."""

from collections.abc import Callable, Iterator
from typing import Any

_PAGE_SIZE = 1000


def pages(method: Callable[[Any], Any], request: Any) -> Iterator[Any]:
    while True:
        page = method(request)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def iter_items(method: Callable[[Any], Any], request: Any, field: str, limit: int | None = None) -> Iterator[Any]:
    """Yields the items of every page. Pages hold `limit + 1` items, so the caller can tell if there are more."""
    if hasattr(request, "page_size"):
        request.page_size = _PAGE_SIZE if limit is None else min(limit + 1, _PAGE_SIZE)
    for page in pages(method, request):
        yield from getattr(page, field)
