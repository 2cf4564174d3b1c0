"""Searches session history and trajectory together, and merges their results by time."""

import heapq
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Literal

from google.protobuf.message import Message

from wakeline._addresses import SESSION_HISTORY, TRAJECTORY
from wakeline._errors import DeadlineExceeded, Unavailable, WakelineError
from wakeline._sans_io import Emit, Plan, Together, call, call_once
from wakeline.search.v1.service_pb2 import SearchRequest, SearchResponse, SearchResult
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest

Scope = Literal["sessions", "runs"]
SERVICES: dict[Scope, str] = {"sessions": SESSION_HISTORY, "runs": TRAJECTORY}

# A merged page token is the two services' tokens with this between them. Neither contains it, or equals `_FINISHED`.
_BETWEEN, _FINISHED = ".", "~"
_PAGE_SIZE = 25
# To fill one page with an agent's entries, at most this many pages of anyone's entries are read.
_PAGES_FILTERED, _LARGEST_PAGE = 10, 100

_Call = Callable[[str, Message], Plan[Any, Any]]


class Searchers:
    """Stands in for a stub in the plans below. Its methods, named as in `SERVICES`, are the services' `Search`."""

    def __init__(self, client: Any) -> None:
        self._client = client

    @property
    def list_runs(self) -> Any:
        return self._client.trajectory.ListRuns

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
    scopes: Sequence[Scope] = [only] if only else list(SERVICES)
    send: _Call = call if unavailable is None else call_once
    if request.agent_id and "sessions" in scopes:
        any_run = yield from send("list_runs", ListRunsRequest(agent_id=request.agent_id, page_size=1))
        # A mistyped name must not read every entry that matches.
        scopes = [scope for scope in scopes if scope == "runs" or any_run.runs]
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
            pages[scope] = yield from (
                _agents_entries(own, send) if scope == "sessions" and own.agent_id else send(scope, own)
            )
        except WakelineError as error:
            if scope == scopes[-1] and not pages:
                raise
            if unavailable is not None and isinstance(error, Unavailable | DeadlineExceeded):
                unavailable[scope] = error
            elif error.reason != "SEARCH_DISABLED":
                raise
    return _merge(pages, tokens, request.page_size)


def _agents_entries(request: SearchRequest, send: _Call) -> Plan[Any, SearchResponse]:
    """Searches sessions for an agent's entries. Only runs have agents, but a run may hold just the start of a text."""
    agent, size, found = request.agent_id, request.page_size, SearchResponse()
    request.agent_id, request.page_size = "", _LARGEST_PAGE
    for _ in range(_PAGES_FILTERED):
        anyones = yield from send("sessions", request)
        found.results.extend((yield from _written_by(agent, anyones.results, send)))
        found.indexing, found.next_page_token = anyones.indexing, anyones.next_page_token
        if len(found.results) >= size or not found.next_page_token:
            break
        request.page_token = found.next_page_token
    return found


def _written_by(agent: str, entries: Sequence[SearchResult], send: _Call) -> Plan[Any, list[SearchResult]]:
    """Keeps the entries of the agent's runs. One whose run is unknown is kept if the agent has a run in its session."""
    agents: dict[str, str] = {}
    if named := {entry.run_id or entry.turn_id for entry in entries} - {""}:
        listed = yield from send("list_runs", ListRunsRequest(run_ids=named, page_size=len(named)))
        agents = {run.run_id: run.agent_id for run in listed.runs}
    for entry in entries:
        if not entry.run_id and entry.turn_id in agents:
            entry.run_id = entry.turn_id
    requests = [
        ListRunsRequest(session_id=session_id, agent_id=agent, page_size=1)
        for session_id in {entry.session_id for entry in entries if entry.run_id not in agents}
    ]
    answers = yield Together([send("list_runs", each) for each in requests])
    sessions = {run.session_id for answer in answers for run in answer.runs}
    for entry in entries:
        entry.agent_id = agents.get(entry.run_id, agent if entry.session_id in sessions else "")
    return [entry for entry in entries if entry.agent_id == agent]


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
