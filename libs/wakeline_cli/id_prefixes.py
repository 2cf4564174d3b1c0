"""Resolves an id prefix that a user typed to the full id, with one list call."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from typing import Any

import wakeline
from wakeline_cli.command_hints import invocation
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.paging import iter_items
from wakeline_cli.terminal import confirm

MAX_CANDIDATES = 5
# The module of each stub's requests. It is imported on first use, so that `--help` does not load protobuf.
_REQUEST_MODULES = {
    "history": "wakeline.history.v1.service_pb2",
    "trajectory": "wakeline.trajectory.v1.service_pb2",
    "runtime": "wakeline.runtime.v1.service_pb2",
    "replay_service": "wakeline.runtime.v1.replay_pb2",
    "publisher": "wakeline.publisher.v1.service_pb2",
    "github_admin": "wakeline.publisher.v1.admin_pb2",
}


@dataclass(frozen=True)
class IdResolver:
    noun: str
    listed_by: str
    method: str
    id_field: str

    def resolve(self, client: wakeline.Client, given: str) -> str:
        if found := self.find(client, given):
            return found
        raise self._not_found(given)

    def resolve_all(self, client: wakeline.Client, given: Iterable[str]) -> list[str]:
        """Resolves several prefixes concurrently."""
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda each: self.resolve(client, each), given))

    def find(self, client: wakeline.Client, given: str) -> str | None:
        stub, rpc = self.method.split(".")
        request = pkgutil.resolve_name(f"{_REQUEST_MODULES[stub]}:{rpc}Request")(id_prefix=given)
        listed = iter_items(attrgetter(self.method)(client), request, rpc.removeprefix("List").lower(), MAX_CANDIDATES)
        try:
            candidates = list(islice(_without_children(listed, self.id_field), MAX_CANDIDATES + 1))
        except wakeline.InvalidArgument:  # The text is not a valid id prefix.
            return None
        return match_prefix(self.noun, given, candidates)

    def resolve_or_keep(self, client: wakeline.Client, given: str) -> str:
        """Resolves a prefix, or returns it unchanged if the service is unreachable or has no such id."""
        try:
            return self.find(client, given) or given
        except (wakeline.ConfigurationError, wakeline.Unavailable):
            return given

    def set_filter(
        self, client: wakeline.Client, given: str | None, method: Callable[[Any], Any], request: Any, field: str
    ) -> None:
        """Sets a list request's id filter. If the filter already matches something, the id is used as given."""
        if given:
            matches = method(type(request)(page_size=1, **{field: given})).ListFields()
            setattr(request, field, given if matches else self.resolve_or_keep(client, given))

    @contextmanager
    def deleting(self, client: wakeline.Client, given: str, *, yes: bool) -> Iterator[str]:
        """Yields the id to delete. For a prefix it asks first, so deleting `trip` twice does not delete `trip-2`."""
        full_id = self.find(client, given) or given
        confirm(f"This deletes the {self.noun} {full_id} for good.", yes=yes or given == full_id)
        try:
            yield full_id
        except wakeline.NotFound:
            raise self._not_found(given) from None

    def _not_found(self, given: str) -> CliError:
        return CliError(f"No {self.noun} has the id {given}. See: {invocation()} {self.listed_by}", ExitCode.NOT_FOUND)


def _without_children(listed: Iterable[Any], id_field: str) -> Iterator[str]:
    """Yields the items' ids, which are sorted. A child run's id extends its parent's, so the parent stands for both."""
    parent = None
    for item in listed:
        found = attrgetter(id_field)(item)
        if not (parent and found.startswith(f"{parent}.") and getattr(item, "parent_run_id", "").startswith(parent)):
            parent = found
            yield found


def match_prefix(noun: str, given: str, candidates: Sequence[str]) -> str | None:
    """Picks the one id that a prefix matches. An exact match wins, and an ambiguous prefix is an error."""
    if given in candidates:
        return given
    if len(candidates) > 1:
        named = ", ".join(candidates[:MAX_CANDIDATES]) + (" and more" if candidates[MAX_CANDIDATES:] else "")
        raise BadInput(f"More than one {noun} begins with {given}: {named}. Give more of the id.")
    return next(iter(candidates), None)


RUN = IdResolver("run", "runs list", "trajectory.ListRuns", "run_id")
SESSION = IdResolver("session", "sessions list", "history.ListSessions", "session_id")
EXECUTION = IdResolver("execution", "executions list", "runtime.ListExecutions", "execution_id")
REPLAY = IdResolver("replay", "replays list", "replay_service.ListReplays", "replay_id")
TASK = IdResolver("task", "reviews list", "publisher.ListTasks", "task_id")
PUBLICATION = IdResolver(
    "publication", "reviews publications list", "github_admin.ListPublications", "receipt.publication_id"
)
APPROVAL = IdResolver("approval", "reviews approvals list", "github_admin.ListApprovals", "approval_id")
DELIVERY = IdResolver("delivery", "github deliveries list", "github_admin.ListDeliveries", "delivery_id")
