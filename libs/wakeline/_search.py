"""Searches session history and trajectory together, and merges their results by time."""

import heapq
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from wakeline._addresses import SESSION_HISTORY, TRAJECTORY
from wakeline._errors import DeadlineExceeded, Unavailable, WakelineError
from wakeline._sans_io import Emit, Plan, call, call_once
from wakeline.search.v1.service_pb2 import SearchRequest, SearchResponse, SearchResult

Scope = Literal["sessions", "runs"]
SERVICES: dict[Scope, str] = {"sessions": SESSION_HISTORY, "runs": TRAJECTORY}

# A merged page token is the two services' tokens with this between them. Neither contains it, or equals `_FINISHED`.
_BETWEEN, _FINISHED = ".", "~"
_PAGE_SIZE = 25


class Searchers:
    """Stands in for a stub in the plans below. Its methods, named as in `SERVICES`, are the services' `Search`."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def __getattr__(self, scope: Scope) -> Any:  # type: ignore[misc]
        return self._client.search_service(SERVICES[scope]).Search


def request_for(query: str, owner: str, agent: str, since: datetime | None, until: datetime | None) -> SearchRequest:
    times: dict[str, Any] = {"start_time": since, "end_time": until}
    return SearchRequest(query=query, owner=owner, agent_id=agent, page_size=_PAGE_SIZE, **times)


def results(request: SearchRequest, only: Scope | None) -> Plan[SearchResult, None]:
    while True:
        merged = yield from _merged_page(request, only)
        yield Emit(merged.results)
        if not merged.next_page_token:
            return
        request.page_token = merged.next_page_token


def page(
    request: SearchRequest, only: Scope | None, unavailable: dict[str, WakelineError] | None = None
) -> Plan[SearchResponse, None]:
    """Emits one page of merged results. Its token serves only another call of this function.

    Given `unavailable`, it does not wait for a service that is down, but notes it there and searches the other.
    """
    merged = yield from _merged_page(request, only, unavailable)
    yield Emit([merged])


def _merged_page(
    request: SearchRequest, only: Scope | None, unavailable: dict[str, WakelineError] | None = None
) -> Plan[Any, SearchResponse]:
    if only and only not in SERVICES:
        raise ValueError(f"Only {' or '.join(SERVICES)} can be searched, not {only!r}.")
    scopes: Sequence[Scope] = [only] if only else ["runs"] if request.agent_id else list(SERVICES)
    tokens = dict(zip(SERVICES, request.page_token.partition(_BETWEEN)[::2], strict=True))
    pages: dict[Scope, SearchResponse] = {}
    for scope in scopes:
        if tokens[scope] == _FINISHED:
            pages[scope] = SearchResponse()
            continue
        # The text of a runtime's run is also in its session, and is listed once.
        own = SearchRequest(omit_copies_of_entries="sessions" in pages)
        own.MergeFrom(request)
        own.page_token = tokens[scope]
        try:
            pages[scope] = yield from (call if unavailable is None else call_once)(scope, own)
        except WakelineError as error:
            if scope == scopes[-1] and not pages:
                raise
            if unavailable is not None and isinstance(error, Unavailable | DeadlineExceeded):
                unavailable[scope] = error
            elif error.reason != "SEARCH_DISABLED":
                raise
    return _merge(pages, tokens, request.page_size)


def _merge(pages: dict[Scope, SearchResponse], tokens: dict[Scope, str], size: int) -> SearchResponse:
    merged = SearchResponse(indexing=any(each.indexing for each in pages.values()))
    left = {scope: len(each.results) for scope, each in pages.items()}
    labelled = ([(scope, result) for result in each.results] for scope, each in pages.items())
    for scope, result in heapq.merge(*labelled, key=lambda pair: -pair[1].time.ToMicroseconds()):
        tokens[scope], result.resume_token = result.resume_token, ""
        merged.results.append(result)
        left[scope] -= 1
        # Once a service's page is used up, its next one may have later results than the other service's rest.
        if len(merged.results) == size or (not left[scope] and pages[scope].next_page_token):
            break
    tokens |= {scope: each.next_page_token or _FINISHED for scope, each in pages.items() if not left[scope]}
    if any(tokens[scope] != _FINISHED for scope in pages):
        merged.next_page_token = _BETWEEN.join(tokens.values())
    return merged
