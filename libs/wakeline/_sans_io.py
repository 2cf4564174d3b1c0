"""Runs operations that make several RPCs, so that each is written once for the blocking and the asyncio client.

Such an operation is a plan: a generator that does no I/O. It yields a step, and is sent the result or thrown the error.
"""

import asyncio
import contextvars
import random
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from google.protobuf.message import Message

from wakeline._errors import ResourceExhausted, Unavailable, WakelineError

T = TypeVar("T")
R = TypeVar("R")

_RETRY_SECONDS = 30
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 2
_PLANS_AT_ONCE = 16


@dataclass(frozen=True, slots=True)
class Unary:
    method: str
    request: Message
    # The call's deadline in seconds, if it is not the client's.
    timeout: float | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Stream:
    """A step that reads a streaming RPC. Each yield of the same instance returns the next response, or None."""

    method: str
    request: Message
    timeout: float | None = None


@dataclass(frozen=True, slots=True)
class Pause:
    seconds: float


@dataclass(frozen=True, slots=True)
class Emit(Generic[T]):
    """A step that hands results to the plan's caller."""

    items: Iterable[T]


@dataclass(frozen=True, slots=True)
class Together:
    """A step that runs plans concurrently. It is sent the list of what they return, or thrown the first error."""

    plans: Sequence["Plan[Any, Any]"]


Plan: TypeAlias = Generator[Unary | Stream | Pause | Together | Emit[T], Any, R]


class Backoff:
    """Exponential backoff for outages and rate limits. By default it gives up after 30 seconds without progress."""

    def __init__(self, seconds: float = _RETRY_SECONDS) -> None:
        self._seconds = seconds
        self.reset()

    def reset(self) -> None:
        self._failures, self._deadline, self._last_reason = 0, 0.0, ""

    def next_pause(self, error: WakelineError) -> Pause:
        """Returns the pause before the next retry. Raises the error if it is not retryable or time has run out."""
        if not self._failures:
            self._deadline = time.monotonic() + self._seconds
        is_retryable = isinstance(error, Unavailable) or (isinstance(error, ResourceExhausted) and error.retry_after)
        # A stream ends when its token expires. Retry once, because the next call reads the token file again.
        is_retryable = is_retryable or (error.reason == "TOKEN_EXPIRED" and self._last_reason != error.reason)
        if not is_retryable or time.monotonic() > self._deadline:
            raise error
        ceiling = min(_FIRST_PAUSE_SECONDS * 2**self._failures, _LONGEST_PAUSE_SECONDS)
        self._failures, self._last_reason = self._failures + 1, error.reason
        return Pause((error.retry_after or 0) + ceiling * random.uniform(0.5, 1))  # noqa: S311


def call_once(method: str, request: Message) -> Plan[Any, Any]:
    return (yield Unary(method, request))


def read_stream_once(method: str, request: Message) -> Plan[Any, list[Any]]:
    """Returns every response of a finite stream."""
    stream, responses = Stream(method, request), []
    while response := (yield stream):
        responses.append(response)
    return responses


def call(method: str, request: Message) -> Plan[Any, Any]:
    """Like `call_once`, but retries through a short outage."""
    return retrying(lambda: call_once(method, request))


def read_stream(method: str, request: Message) -> Plan[Any, list[Any]]:
    """Like `read_stream_once`, but a stream that breaks is read again from the start."""
    return retrying(lambda: read_stream_once(method, request))


def pages(method: str, request: Any, field: str) -> Plan[Any, None]:
    """Emits the items of every page of a list RPC. `field` names the response's list."""
    while True:
        page = yield from call(method, request)
        yield Emit(getattr(page, field))
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def retrying(attempt: Callable[[], Plan[Any, T]], seconds: float = _RETRY_SECONDS) -> Plan[Any, T]:
    """Runs a plan again from its start while a service is down, for up to this long."""
    backoff = Backoff(seconds)
    while True:
        try:
            return (yield from attempt())
        except WakelineError as error:
            yield backoff.next_pause(error)


def emitting(plan: Plan[Any, T]) -> Plan[T, None]:
    """Emits what a plan returns, for `result`."""
    yield Emit([(yield from plan)])


def run(stub: Any, plan: Plan[T, None]) -> Iterator[T]:
    streams: dict[Stream, Any] = {}
    outcome: object = None
    try:
        while step := _advance(plan, outcome):
            outcome = None
            if isinstance(step, Emit):
                yield from step.items
            elif isinstance(step, Pause):
                time.sleep(step.seconds)
            else:
                try:
                    if isinstance(step, Unary):
                        outcome = _start(stub, step)
                    elif isinstance(step, Together):
                        outcome = _run_in_threads(stub, step.plans)
                    else:
                        responses = streams.pop(step, None) or _start(stub, step)
                        if (outcome := next(responses, None)) is not None:
                            streams[step] = responses
                except WakelineError as error:
                    outcome = error
    finally:
        for responses in streams.values():
            responses.close()


async def run_async(stub: Any, plan: Plan[T, None]) -> AsyncIterator[T]:
    streams: dict[Stream, Any] = {}
    outcome: object = None
    try:
        while step := _advance(plan, outcome):
            outcome = None
            if isinstance(step, Emit):
                for item in step.items:
                    yield item
            elif isinstance(step, Pause):
                await asyncio.sleep(step.seconds)
            else:
                try:
                    if isinstance(step, Unary):
                        outcome = await _start(stub, step)
                    elif isinstance(step, Together):
                        outcome = await _run_in_tasks(stub, step.plans)
                    else:
                        responses = streams.pop(step, None) or _start(stub, step)
                        if (outcome := await anext(responses, None)) is not None:
                            streams[step] = responses
                except WakelineError as error:
                    outcome = error
    finally:
        for responses in streams.values():
            await responses.aclose()


def result(stub: Any, plan: Plan[T, None]) -> T:
    """Runs a plan that emits exactly one item, and returns that item."""
    (item,) = run(stub, plan)
    return item


async def result_async(stub: Any, plan: Plan[T, None]) -> T:
    (item,) = [each async for each in run_async(stub, plan)]
    return item


def _run_in_threads(stub: Any, plans: Sequence[Plan[Any, T]]) -> list[T]:
    # The caller's context holds its trace.
    context = contextvars.copy_context()
    with ThreadPoolExecutor(_PLANS_AT_ONCE) as pool:
        return list(pool.map(lambda plan: context.copy().run(lambda: result(stub, emitting(plan))), plans))


async def _run_in_tasks(stub: Any, plans: Sequence[Plan[Any, T]]) -> list[T]:
    slots = asyncio.Semaphore(_PLANS_AT_ONCE)

    async def run_one(plan: Plan[Any, T]) -> T:
        async with slots:
            return await result_async(stub, emitting(plan))

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(run_one(plan)) for plan in plans]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


def _start(stub: Any, step: Unary | Stream) -> Any:
    deadline = {} if step.timeout is None else {"timeout": step.timeout}
    return getattr(stub, step.method)(step.request, **deadline)


def _advance(plan: Plan[T, None], outcome: object) -> Unary | Stream | Pause | Together | Emit[T] | None:
    try:
        return plan.throw(outcome) if isinstance(outcome, WakelineError) else plan.send(outcome)
    except StopIteration:
        return None
