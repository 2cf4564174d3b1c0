"""The blocking and the asyncio client."""

from __future__ import annotations

import copy
import functools
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, cast
from urllib.parse import quote

import grpc

from wakeline import (
    _acceptance,
    _channels,
    _discovery,
    _execution_reads,
    _feedback,
    _regression_sets,
    _replays,
    _run,
    _sans_io,
    _search,
    _session_reads,
    _usage_summary,
)
from wakeline._acceptance import FindingFilters
from wakeline._addresses import GITHUB_PUBLISHER, RUNTIME, SERVICE_NAMES, SESSION_HISTORY, TRAJECTORY
from wakeline._append_batching import AppendBatcher
from wakeline._comparison import reads as _comparisons
from wakeline._comparison.replay_comparison import ReplayComparison
from wakeline._comparison.run_comparison import RunComparison
from wakeline._explain import AsyncExplainer, Explainer, Stubs
from wakeline._feedback import FeedbackOptions
from wakeline._replays import ReplayOptions
from wakeline._run import RunOptions, RunResult, T
from wakeline._session_reads import Context
from wakeline._usage_summary import UsageOptions
from wakeline.erasure.v1 import service_pb2_grpc as erasure_grpc
from wakeline.events.v1 import service_pb2_grpc as events_grpc
from wakeline.history.v1 import service_pb2 as history_pb2
from wakeline.history.v1 import service_pb2_grpc as history_grpc
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.session_pb2 import Session
from wakeline.publisher.v1 import admin_pb2_grpc as admin_grpc
from wakeline.publisher.v1 import service_pb2_grpc as publisher_grpc
from wakeline.publisher.v1.outcome_pb2 import SummarizeFindingsResponse
from wakeline.runtime.v1 import replay_pb2_grpc as replay_grpc
from wakeline.runtime.v1 import service_pb2_grpc as runtime_grpc
from wakeline.runtime.v1.execution_pb2 import ExecutionEvent
from wakeline.runtime.v1.replay_pb2 import EstimateReplayResponse, Replay
from wakeline.search.v1 import service_pb2_grpc as search_grpc
from wakeline.search.v1.service_pb2 import SearchResult
from wakeline.tenants.v1 import service_pb2_grpc as tenants_grpc
from wakeline.trajectory.v1 import feedback_pb2_grpc as feedback_grpc
from wakeline.trajectory.v1 import regression_set_pb2_grpc as regression_set_grpc
from wakeline.trajectory.v1 import service_pb2_grpc as trajectory_grpc
from wakeline.trajectory.v1.feedback_pb2 import Feedback
from wakeline.trajectory.v1.regression_set_pb2 import RegressionSet
from wakeline.trajectory.v1.run_pb2 import Run
from wakeline.trajectory.v1.service_pb2 import SummarizeUsageResponse

_STUBS: dict[str, tuple[str, type]] = {
    "history": (SESSION_HISTORY, history_grpc.SessionHistoryServiceStub),
    "trajectory": (TRAJECTORY, trajectory_grpc.TrajectoryServiceStub),
    "feedback": (TRAJECTORY, feedback_grpc.FeedbackServiceStub),
    "regression_sets": (TRAJECTORY, regression_set_grpc.RegressionSetServiceStub),
    "publisher": (GITHUB_PUBLISHER, publisher_grpc.GitHubPublisherServiceStub),
    "github_admin": (GITHUB_PUBLISHER, admin_grpc.GitHubAdminServiceStub),
    "runtime": (RUNTIME, runtime_grpc.RuntimeServiceStub),
    "replay_service": (RUNTIME, replay_grpc.ReplayServiceStub),
}
_TENANT_SETTINGS = tenants_grpc.TenantSettingsServiceStub
_ERASURE = erasure_grpc.ErasureServiceStub
_SEARCH = search_grpc.SearchServiceStub
_PARKED_EVENTS = events_grpc.ParkedEventServiceStub


class _BaseClient:
    """The base of both clients. It connects to a service on first use, so unused services need no address."""

    _grpc: Any
    _channel_wrapper: type[_channels.BlockingChannel | _channels.AsyncChannel]

    def __init__(
        self,
        *,
        token: str | None = None,
        token_file: Path | str | None = None,
        addresses: Mapping[str, str] | None = None,
        home: Path | str | None = None,
        tenant: str | None = None,
        user: str | None = None,
        timeout: float = 60,
        limit_wait: float = 60,
    ) -> None:
        """Finds the platform and the token. No connection is made yet.

        Args:
            token: Defaults to WAKELINE_TOKEN, then WAKELINE_TOKEN_FILE, then the local operator's.
            token_file: A file that holds the token. It is read again every few seconds, so the token can be rotated.
            addresses: `host:port` by service name. Defaults to the `WAKELINE_<SERVICE>_ADDRESS` variables.
            home: The folder of a platform on this machine. Defaults to WAKELINE_HOME.
            tenant: With a platform token, the tenant to act in.
            user: With a platform token, the member to act as.
            timeout: The deadline in seconds of a call that does not set its own.
            limit_wait: Seconds that a call may spend, within its timeout, waiting for a rate limit or another limit
                that the service reports as temporary. With 0, `ResourceExhausted` is raised at once.
        """
        self._platform = _discovery.discover(home, token, token_file, addresses)
        self._metadata = _scope_metadata(tenant, user)
        self._timeout = timeout
        self._limit_wait = limit_wait
        self._open_channels: dict[str, Any] = {}

    def acting_for(self, tenant: str, user: str | None = None) -> Self:
        """Returns a client that shares these connections and acts for a tenant or member. Needs a platform token."""
        client = self._copy()
        client._metadata = _scope_metadata(tenant, user)
        return client

    def with_token(self, token: str) -> Self:
        """Returns a client that shares these connections and calls with another token."""
        client = self._copy()
        client._platform = self._platform.with_token(token)
        return client

    def _copy(self) -> Self:
        client = copy.copy(self)
        for name in (*_STUBS, "_batcher"):
            vars(client).pop(name, None)
        return client

    def _stub(self, name: str) -> Any:
        if name not in _STUBS:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        service, stub = _STUBS[name]
        return vars(self).setdefault(name, self._connect(service, stub))

    def _connect(self, service: str, stub: type) -> Any:
        if service not in SERVICE_NAMES:
            raise ValueError(f"No service is named {service!r}. Choose from {', '.join(SERVICE_NAMES)}.")
        channel, token = self._channel(service), self._platform.token
        return stub(self._channel_wrapper(channel, service, token, self._metadata, self._timeout, self._limit_wait))

    if not TYPE_CHECKING:  # Hidden from type checkers, so that they still catch a misspelt attribute.
        __getattr__ = _stub

    def _channel(self, service: str) -> Any:
        if service not in self._open_channels:
            address, tls = self._platform.address(service), self._platform.credentials
            options = _channels.channel_options(is_local=self._platform.is_local)
            channel = (
                self._grpc.secure_channel(address, tls, options)
                if tls
                else self._grpc.insecure_channel(address, options)
            )
            # Of two threads that get here together, both must use the channel that `close` closes.
            self._open_channels.setdefault(service, channel)
        return self._open_channels[service]


class Client(_BaseClient):
    """Calls a platform through its generated stubs, and raises `WakelineError`."""

    _grpc = grpc
    _channel_wrapper = _channels.BlockingChannel

    history: history_grpc.SessionHistoryServiceStub
    trajectory: trajectory_grpc.TrajectoryServiceStub
    feedback: feedback_grpc.FeedbackServiceStub
    regression_sets: regression_set_grpc.RegressionSetServiceStub
    publisher: publisher_grpc.GitHubPublisherServiceStub
    github_admin: admin_grpc.GitHubAdminServiceStub
    runtime: runtime_grpc.RuntimeServiceStub
    replay_service: replay_grpc.ReplayServiceStub

    def tenant_settings(self, service: str) -> tenants_grpc.TenantSettingsServiceStub:
        """Returns the tenant settings stub of one service, such as `"session-history"`."""
        return cast("tenants_grpc.TenantSettingsServiceStub", self._connect(service, _TENANT_SETTINGS))

    def erasure(self, service: str) -> erasure_grpc.ErasureServiceStub:
        """Returns the erasure stub of one service. Each service erases only its own data."""
        return cast("erasure_grpc.ErasureServiceStub", self._connect(service, _ERASURE))

    def parked_events(self, service: str) -> events_grpc.ParkedEventServiceStub:
        """Returns the stub for the events that one service, such as `"trajectory"`, failed to process."""
        return cast("events_grpc.ParkedEventServiceStub", self._connect(service, _PARKED_EVENTS))

    def search_service(self, service: str) -> search_grpc.SearchServiceStub:
        """Returns the search stub of `"session-history"` or `"trajectory"`. `search` asks both."""
        return cast("search_grpc.SearchServiceStub", self._connect(service, _SEARCH))

    def search(
        self,
        query: str,
        *,
        owner: str = "",
        agent: str = "",
        since: datetime | None = None,
        until: datetime | None = None,
        only: Literal["sessions", "runs"] | None = None,
    ) -> Iterator[SearchResult]:
        """Yields the entries and steps that have all the query's words and quoted phrases, the latest first."""
        request = _search.request_for(query, owner, agent, since, until)
        return _sans_io.run(_search.Searchers(self), _search.results(request, only))

    def sessions(self, request: history_pb2.ListSessionsRequest | None = None) -> Iterator[Session]:
        """Yields every session that matches the request's filters, by default the most recently created first."""
        return _sans_io.run(self.history, _session_reads.sessions(request or history_pb2.ListSessionsRequest()))

    def entries(
        self,
        session_id: str,
        *,
        checkpoint_id: str = "",
        start_position: int = 0,
        newest_first: bool = False,
        limit: int | None = None,
        system_only: bool = False,
    ) -> Iterator[Entry]:
        """Yields a session's transcript entries, with references to large content replaced by that content."""
        request = history_pb2.ListEntriesRequest(
            session_id=session_id,
            checkpoint_id=checkpoint_id,
            start_position=start_position,
            newest_first=newest_first,
            system_only=system_only,
        )
        return _sans_io.run(self.history, _session_reads.entries(request, limit))

    def watch(self, session_id: str, *, after_position: int = 0) -> Iterator[history_pb2.WatchSessionResponse]:
        """Yields a session's changes until it is deleted. Reconnects as needed, and fetches large content."""
        return _sans_io.run(self.history, _session_reads.watch(session_id, after_position))

    def run(
        self,
        profile: str,
        prompt: str,
        *,
        result_schema: type[T] | Mapping[str, Any] | str | None = None,
        **options: Unpack[RunOptions],
    ) -> RunResult[T]:
        """Launches an agent, waits for its turn through restarts and outages, and returns its answer and cost.

        Args:
            result_schema: A JSON Schema or a Pydantic model that the answer must match. `result` then holds the value.
            execution_id: An id for this piece of work. Repeating the call with it waits for the same turn, even from
                another process. The default is a new id, which every error carries as `execution_id`.
            user: The end user who owns the execution, its session and its run. Needs an operator or platform token.
            session_id: A conversation to continue.
            metadata: Stored with the execution. Short values are also labels on its run.
            settings: Further settings, such as attachments, a model or a workspace.
            wait_for_permissions: Keep waiting while somebody else answers an outside agent's request for permission.
            timeout: The most seconds to wait. The execution goes on afterwards. By default only the profile's limits
                and an outage of five minutes end the wait.

        Raises:
            TurnFailed: The turn failed, was stopped or reached a limit.
            PermissionNeeded: An outside agent waits for a person's permission.
        """
        return _sans_io.result(self.runtime, _run.run(profile, prompt, result_schema, options))

    def events(
        self, execution_id: str, *, after_sequence: int = 0, until_idle: bool = False
    ) -> Iterator[ExecutionEvent]:
        """Yields an execution's events until it ends, each once. Reconnects as needed, and fetches long answers."""
        return _sans_io.run(self.runtime, _execution_reads.events(execution_id, after_sequence, until_idle=until_idle))

    def answer(self, execution_id: str, run_id: str = "") -> str:
        """Returns the full answer of the turn with this run id, or by default the execution's last answer."""
        return _sans_io.result(self.runtime, _execution_reads.answer(execution_id, run_id))

    def prompt(self, execution_id: str, run_id: str) -> str:
        """Returns the full prompt of a turn, even if the turn is still queued or was stopped before it began."""
        return _sans_io.result(self.runtime, _execution_reads.prompt(execution_id, run_id))

    def render(self, request: history_pb2.RenderContextRequest) -> Context:
        """Renders a session as a model's input, in the provider format that the request names."""
        return _sans_io.result(self.history, _session_reads.render(request))

    def add_feedback(
        self,
        run_id: str,
        name: str,
        value: bool | float | str,
        *,
        comment: str = "",
        wait: float = _feedback.WAIT_SECONDS,
        **options: Unpack[FeedbackOptions],
    ) -> Feedback:
        """Gives feedback on a run. It replaces what the same author gave the same target under that name.

        Args:
            value: A boolean, a number or a category.
            wait: Seconds to wait for a run or a step that is still on its way, before `NotFound` is raised.
            step_id: The step or span that the feedback is about.
            finding_key: The finding of the run's review that the feedback is about.
            author: The user who gave it, by default the caller. Naming another needs an operator or platform token.
        """
        return _sans_io.result(self.feedback, _feedback.add(run_id, name, value, comment, wait, options))

    def list_feedback(self, run_id: str, *, name: str = "", **filters: Unpack[FeedbackOptions]) -> Iterator[Feedback]:
        """Yields the feedback on a run, its steps and its findings, the most recently added first."""
        return _sans_io.run(self.feedback, _feedback.listed(run_id, name, filters))

    def remove_feedback(self, run_id: str, name: str, **options: Unpack[FeedbackOptions]) -> bool:
        """Removes what `add_feedback` stored with the same arguments. Returns False if there was no such feedback."""
        return _sans_io.result(self.feedback, _feedback.remove(run_id, name, options))

    def summarize_findings(
        self, by: _acceptance.Grouping | None = None, **filters: Unpack[FindingFilters]
    ) -> SummarizeFindingsResponse:
        """Returns each reviewer's acceptance rate and counts of published findings, grouped by `by`."""
        return _sans_io.result(self.publisher, _acceptance.summarize(by, filters))

    def summarize_usage(
        self, by: str = "", *, limit: int | None = None, **options: Unpack[UsageOptions]
    ) -> SummarizeUsageResponse:
        """Returns the usage, cost, failure rate, durations and feedback of the runs that match, in all and by group.

        Args:
            by: `day`, `agent`, `version`, `model`, `tool`, `user`, `repository` or `label:KEY`.
            limit: The most groups to return. If there are more, `next_page_token` is not empty.
            options: Fields of `SummarizeUsageRequest`, such as `agent_id`, `first_day` or `largest_first`.
        """
        return _sans_io.result(self.trajectory, _usage_summary.summary(_usage_summary.request_for(by, options), limit))

    def create_regression_set(self, name: str, *, description: str = "") -> RegressionSet:
        """Creates an empty regression set. Only an operator's or the platform's is exempt from retention."""
        return _sans_io.result(self.regression_sets, _regression_sets.create(name, description))

    def get_regression_set(self, name: str) -> RegressionSet:
        """Returns a regression set. Here and elsewhere, `OWNER/NAME` names another user's set."""
        return _sans_io.result(self.regression_sets, _regression_sets.get(name))

    def list_regression_sets(self, *, owner: str = "", run_id: str = "") -> Iterator[RegressionSet]:
        """Yields the regression sets that the caller may see, or only one owner's, or only those that have a run."""
        return _sans_io.run(self.regression_sets, _regression_sets.listed(owner, run_id))

    def regression_set_runs(self, name: str, *, allow_lost: bool = False) -> Iterator[Run]:
        """Yields the runs of a regression set, the most recently added first.

        Raises:
            FailedPrecondition: Some of its runs have expired, or were deleted or erased, and `allow_lost` is false.
        """
        return _sans_io.run(self.regression_sets, _regression_sets.runs(name, allow_lost=allow_lost))

    def add_to_regression_set(self, name: str, run_ids: str | Iterable[str]) -> int:
        """Adds all of the runs to a regression set, or none. Returns how many of them it lacked.

        Retention spares the runs only if the set is exempt. A member's is not at first, and a warning is then logged.
        """
        return _sans_io.result(self.regression_sets, _regression_sets.add(name, run_ids))

    def remove_from_regression_set(self, name: str, run_ids: str | Iterable[str] = (), *, lost: bool = False) -> int:
        """Removes runs from a regression set, and with `lost` forgets those that it has lost. Returns how many."""
        return _sans_io.result(self.regression_sets, _regression_sets.remove(name, run_ids, lost=lost))

    def exempt_regression_set(self, name: str, *, exempt: bool = True) -> RegressionSet:
        """Exempts a regression set from retention, or ends its exemption. Needs an operator or platform token."""
        return _sans_io.result(self.regression_sets, _regression_sets.exempt(name, is_exempt=exempt))

    def delete_regression_set(self, name: str) -> bool:
        """Deletes a regression set, and not its runs. Returns False if there was no such set."""
        return _sans_io.result(self.regression_sets, _regression_sets.delete(name))

    def estimate_replay(self, run_ids: str | Iterable[str], profile: str, *, model: str = "") -> EstimateReplayResponse:
        """Returns what a replay of these runs would cost, and which of them it would skip."""
        return _sans_io.result(self.replay_service, _replays.estimate(run_ids, profile, model))

    def start_replay(
        self,
        run_ids: str | Iterable[str],
        profile: str,
        *,
        max_cost: Decimal | float | str | None = None,
        **options: Unpack[ReplayOptions],
    ) -> Replay:
        """Starts to run the inputs of up to 1,000 runs again on a profile, without side effects, and returns at once.

        Args:
            max_cost: In US dollars. Once this much is spent, only calls that are running or queued finish.
            replay_id: An id for the replay, which makes the call idempotent. The default is a new id.
            model: One of the profile's models, as `provider:model`.
            effort: One of the profile's reasoning efforts.
            mcp_mode: One of the profile's sets of tools.
            concurrency: The most runs at once, by default 4.
            owner: The user who owns the replay. Naming another needs an operator or platform token.
        """
        return _sans_io.result(self.replay_service, _replays.start(run_ids, profile, max_cost, options))

    def watch_replay(self, replay_id: str) -> Iterator[Replay]:
        """Yields a replay whenever it changes, until it has ended. It waits through outages of up to five minutes."""
        return _sans_io.run(self.replay_service, _replays.watch(replay_id))

    def list_replays(self, *, owner: str = "", profile: str = "") -> Iterator[Replay]:
        """Yields the replays that the caller may see, the latest first."""
        return _sans_io.run(self.replay_service, _replays.listed(owner, profile))

    def cancel_replay(self, replay_id: str) -> Replay:
        """Skips a replay's pending runs, and begins to stop those under way. `watch_replay` waits for their end."""
        return _sans_io.result(self.replay_service, _replays.cancel(replay_id))

    def delete_replay(self, replay_id: str) -> None:
        """Deletes a replay and its sessions. Its runs lose their text and keep their usage."""
        _sans_io.result(self.replay_service, _replays.delete(replay_id))

    def compare_replay(self, replay_id: str, *, wait: float = _comparisons.WAIT_SECONDS) -> ReplayComparison:
        """Compares the runs that a replay has completed so far with their originals.

        Args:
            wait: Seconds to wait for a service that is down, and for records that are still on their way.
        """
        return _sans_io.result(Stubs(self, None), _comparisons.compare_replay(replay_id, wait))

    def compare_runs(self, run_id: str, *, original_run_id: str = "") -> RunComparison:
        """Compares a run with an original, which for a replay's run is by default the run that it repeats."""
        return _sans_io.result(Stubs(self, None), _comparisons.compare_runs(run_id, original_run_id))

    @property
    def explain(self) -> Explainer:
        """Explains a run: what it did, and what each of its model calls was sent and answered."""
        return Explainer(self)

    def close(self) -> None:
        while self._open_channels:
            self._open_channels.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_BaseClient):
    """The asyncio version of `Client`."""

    _grpc = grpc.aio
    _channel_wrapper = _channels.AsyncChannel

    history: history_grpc.SessionHistoryServiceAsyncStub
    trajectory: trajectory_grpc.TrajectoryServiceAsyncStub
    feedback: feedback_grpc.FeedbackServiceAsyncStub
    regression_sets: regression_set_grpc.RegressionSetServiceAsyncStub
    publisher: publisher_grpc.GitHubPublisherServiceAsyncStub
    github_admin: admin_grpc.GitHubAdminServiceAsyncStub
    runtime: runtime_grpc.RuntimeServiceAsyncStub
    replay_service: replay_grpc.ReplayServiceAsyncStub

    def tenant_settings(self, service: str) -> tenants_grpc.TenantSettingsServiceAsyncStub:
        """Returns the tenant settings stub of one service, such as `"session-history"`."""
        return cast("tenants_grpc.TenantSettingsServiceAsyncStub", self._connect(service, _TENANT_SETTINGS))

    def erasure(self, service: str) -> erasure_grpc.ErasureServiceAsyncStub:
        """Returns the erasure stub of one service. Each service erases only its own data."""
        return cast("erasure_grpc.ErasureServiceAsyncStub", self._connect(service, _ERASURE))

    def parked_events(self, service: str) -> events_grpc.ParkedEventServiceAsyncStub:
        """Returns the stub for the events that one service, such as `"trajectory"`, failed to process."""
        return cast("events_grpc.ParkedEventServiceAsyncStub", self._connect(service, _PARKED_EVENTS))

    def search_service(self, service: str) -> search_grpc.SearchServiceAsyncStub:
        """Returns the search stub of `"session-history"` or `"trajectory"`. `search` asks both."""
        return cast("search_grpc.SearchServiceAsyncStub", self._connect(service, _SEARCH))

    def search(
        self,
        query: str,
        *,
        owner: str = "",
        agent: str = "",
        since: datetime | None = None,
        until: datetime | None = None,
        only: Literal["sessions", "runs"] | None = None,
    ) -> AsyncIterator[SearchResult]:
        """Yields the entries and steps that have all the query's words and quoted phrases, the latest first."""
        request = _search.request_for(query, owner, agent, since, until)
        return _sans_io.run_async(_search.Searchers(self), _search.results(request, only))

    def sessions(self, request: history_pb2.ListSessionsRequest | None = None) -> AsyncIterator[Session]:
        """Yields every session that matches the request's filters, by default the most recently created first."""
        return _sans_io.run_async(self.history, _session_reads.sessions(request or history_pb2.ListSessionsRequest()))

    def entries(
        self,
        session_id: str,
        *,
        checkpoint_id: str = "",
        start_position: int = 0,
        newest_first: bool = False,
        limit: int | None = None,
        system_only: bool = False,
    ) -> AsyncIterator[Entry]:
        """Yields a session's transcript entries, with references to large content replaced by that content."""
        request = history_pb2.ListEntriesRequest(
            session_id=session_id,
            checkpoint_id=checkpoint_id,
            start_position=start_position,
            newest_first=newest_first,
            system_only=system_only,
        )
        return _sans_io.run_async(self.history, _session_reads.entries(request, limit))

    def watch(self, session_id: str, *, after_position: int = 0) -> AsyncIterator[history_pb2.WatchSessionResponse]:
        """Yields a session's changes until it is deleted. Reconnects as needed, and fetches large content."""
        return _sans_io.run_async(self.history, _session_reads.watch(session_id, after_position))

    async def run(
        self,
        profile: str,
        prompt: str,
        *,
        result_schema: type[T] | Mapping[str, Any] | str | None = None,
        **options: Unpack[RunOptions],
    ) -> RunResult[T]:
        """Runs an agent like `Client.run`. Cancelling the call ends the wait, and not the execution."""
        return await _sans_io.result_async(self.runtime, _run.run(profile, prompt, result_schema, options))

    def events(
        self, execution_id: str, *, after_sequence: int = 0, until_idle: bool = False
    ) -> AsyncIterator[ExecutionEvent]:
        """Yields an execution's events until it ends, each once. Reconnects as needed, and fetches long answers."""
        return _sans_io.run_async(
            self.runtime, _execution_reads.events(execution_id, after_sequence, until_idle=until_idle)
        )

    async def answer(self, execution_id: str, run_id: str = "") -> str:
        """Returns the full answer of the turn with this run id, or by default the execution's last answer."""
        return await _sans_io.result_async(self.runtime, _execution_reads.answer(execution_id, run_id))

    async def prompt(self, execution_id: str, run_id: str) -> str:
        """Returns the full prompt of a turn, even if the turn is still queued or was stopped before it began."""
        return await _sans_io.result_async(self.runtime, _execution_reads.prompt(execution_id, run_id))

    async def append(self, request: history_pb2.AppendEntriesRequest) -> history_pb2.AppendEntriesResponse:
        """Appends entries like `history.AppendEntries`, but sends concurrent appends in one RPC, which is faster."""
        return await self._batcher.append(request)

    @functools.cached_property
    def _batcher(self) -> AppendBatcher:
        return AppendBatcher(self.history)

    async def render(self, request: history_pb2.RenderContextRequest) -> Context:
        """Renders a session as a model's input, in the provider format that the request names."""
        return await _sans_io.result_async(self.history, _session_reads.render(request))

    async def add_feedback(
        self,
        run_id: str,
        name: str,
        value: bool | float | str,
        *,
        comment: str = "",
        wait: float = _feedback.WAIT_SECONDS,
        **options: Unpack[FeedbackOptions],
    ) -> Feedback:
        """Gives feedback on a run, a step or a finding, like `Client.add_feedback`."""
        return await _sans_io.result_async(self.feedback, _feedback.add(run_id, name, value, comment, wait, options))

    def list_feedback(
        self, run_id: str, *, name: str = "", **filters: Unpack[FeedbackOptions]
    ) -> AsyncIterator[Feedback]:
        """Yields the feedback on a run, its steps and its findings, the most recently added first."""
        return _sans_io.run_async(self.feedback, _feedback.listed(run_id, name, filters))

    async def remove_feedback(self, run_id: str, name: str, **options: Unpack[FeedbackOptions]) -> bool:
        """Removes what `add_feedback` stored with the same arguments. Returns False if there was no such feedback."""
        return await _sans_io.result_async(self.feedback, _feedback.remove(run_id, name, options))

    async def summarize_findings(
        self, by: _acceptance.Grouping | None = None, **filters: Unpack[FindingFilters]
    ) -> SummarizeFindingsResponse:
        """Returns each reviewer's acceptance rate and counts of published findings, grouped by `by`."""
        return await _sans_io.result_async(self.publisher, _acceptance.summarize(by, filters))

    async def summarize_usage(
        self, by: str = "", *, limit: int | None = None, **options: Unpack[UsageOptions]
    ) -> SummarizeUsageResponse:
        """Summarizes runs like `Client.summarize_usage`."""
        plan = _usage_summary.summary(_usage_summary.request_for(by, options), limit)
        return await _sans_io.result_async(self.trajectory, plan)

    async def create_regression_set(self, name: str, *, description: str = "") -> RegressionSet:
        """Creates an empty regression set. Only an operator's or the platform's is exempt from retention."""
        return await _sans_io.result_async(self.regression_sets, _regression_sets.create(name, description))

    async def get_regression_set(self, name: str) -> RegressionSet:
        """Returns a regression set. Here and elsewhere, `OWNER/NAME` names another user's set."""
        return await _sans_io.result_async(self.regression_sets, _regression_sets.get(name))

    def list_regression_sets(self, *, owner: str = "", run_id: str = "") -> AsyncIterator[RegressionSet]:
        """Yields the regression sets that the caller may see, or only one owner's, or only those that have a run."""
        return _sans_io.run_async(self.regression_sets, _regression_sets.listed(owner, run_id))

    def regression_set_runs(self, name: str, *, allow_lost: bool = False) -> AsyncIterator[Run]:
        """Yields the runs of a regression set, the most recently added first.

        Raises:
            FailedPrecondition: Some of its runs have expired, or were deleted or erased, and `allow_lost` is false.
        """
        return _sans_io.run_async(self.regression_sets, _regression_sets.runs(name, allow_lost=allow_lost))

    async def add_to_regression_set(self, name: str, run_ids: str | Iterable[str]) -> int:
        """Adds all of the runs to a regression set, or none. Returns how many of them it lacked.

        Retention spares the runs only if the set is exempt. A member's is not at first, and a warning is then logged.
        """
        return await _sans_io.result_async(self.regression_sets, _regression_sets.add(name, run_ids))

    async def remove_from_regression_set(
        self, name: str, run_ids: str | Iterable[str] = (), *, lost: bool = False
    ) -> int:
        """Removes runs from a regression set, and with `lost` forgets those that it has lost. Returns how many."""
        return await _sans_io.result_async(self.regression_sets, _regression_sets.remove(name, run_ids, lost=lost))

    async def exempt_regression_set(self, name: str, *, exempt: bool = True) -> RegressionSet:
        """Exempts a regression set from retention, or ends its exemption. Needs an operator or platform token."""
        return await _sans_io.result_async(self.regression_sets, _regression_sets.exempt(name, is_exempt=exempt))

    async def delete_regression_set(self, name: str) -> bool:
        """Deletes a regression set, and not its runs. Returns False if there was no such set."""
        return await _sans_io.result_async(self.regression_sets, _regression_sets.delete(name))

    async def estimate_replay(
        self, run_ids: str | Iterable[str], profile: str, *, model: str = ""
    ) -> EstimateReplayResponse:
        """Returns what a replay of these runs would cost, and which of them it would skip."""
        return await _sans_io.result_async(self.replay_service, _replays.estimate(run_ids, profile, model))

    async def start_replay(
        self,
        run_ids: str | Iterable[str],
        profile: str,
        *,
        max_cost: Decimal | float | str | None = None,
        **options: Unpack[ReplayOptions],
    ) -> Replay:
        """Starts a replay, like `Client.start_replay`."""
        return await _sans_io.result_async(self.replay_service, _replays.start(run_ids, profile, max_cost, options))

    def watch_replay(self, replay_id: str) -> AsyncIterator[Replay]:
        """Yields a replay whenever it changes, until it has ended. It waits through outages of up to five minutes."""
        return _sans_io.run_async(self.replay_service, _replays.watch(replay_id))

    def list_replays(self, *, owner: str = "", profile: str = "") -> AsyncIterator[Replay]:
        """Yields the replays that the caller may see, the latest first."""
        return _sans_io.run_async(self.replay_service, _replays.listed(owner, profile))

    async def cancel_replay(self, replay_id: str) -> Replay:
        """Skips a replay's pending runs, and begins to stop those under way. `watch_replay` waits for their end."""
        return await _sans_io.result_async(self.replay_service, _replays.cancel(replay_id))

    async def delete_replay(self, replay_id: str) -> None:
        """Deletes a replay and its sessions. Its runs lose their text and keep their usage."""
        await _sans_io.result_async(self.replay_service, _replays.delete(replay_id))

    async def compare_replay(self, replay_id: str, *, wait: float = _comparisons.WAIT_SECONDS) -> ReplayComparison:
        """Compares a replay's runs with their originals, like `Client.compare_replay`."""
        return await _sans_io.result_async(Stubs(self, None), _comparisons.compare_replay(replay_id, wait))

    async def compare_runs(self, run_id: str, *, original_run_id: str = "") -> RunComparison:
        """Compares a run with an original, which for a replay's run is by default the run that it repeats."""
        return await _sans_io.result_async(Stubs(self, None), _comparisons.compare_runs(run_id, original_run_id))

    @property
    def explain(self) -> AsyncExplainer:
        """Explains a run: what it did, and what each of its model calls was sent and answered."""
        return AsyncExplainer(self)

    async def close(self) -> None:
        while self._open_channels:
            await self._open_channels.popitem()[1].close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _scope_metadata(tenant: str | None, user: str | None) -> _channels.Metadata:
    # gRPC metadata must be ASCII, so names are percent-encoded.
    named = (("wakeline-tenant", tenant), ("wakeline-user", user))
    return tuple((key, quote(value)) for key, value in named if value is not None)
