"""Waiting for a condition, with a bound. A failed assertion inside a check means "not yet"."""

import asyncio
import inspect
import time

_SHORTEST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.3


def eventually(check, timeout=30):
    """Returns the first truthy result of `check()`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            if outcome := check():
                return outcome
        except AssertionError as failure:
            outcome = failure
        _fail_after(deadline, timeout, outcome)
        time.sleep(_pause(deadline, timeout))


async def soon(check, timeout=30):
    """`eventually` for async tests. `check` may return an awaitable."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            outcome = check()
            if inspect.isawaitable(outcome):
                outcome = await asyncio.wait_for(outcome, timeout)
            if outcome:
                return outcome
        except AssertionError as failure:
            outcome = failure
        _fail_after(deadline, timeout, outcome)
        await asyncio.sleep(_pause(deadline, timeout))


def _pause(deadline, timeout):
    """Returns the pause between polls. It grows with the wait, because polling takes CPU from the awaited work."""
    waited = timeout - (deadline - time.monotonic())
    return min(_SHORTEST_PAUSE_SECONDS + waited / 5, _LONGEST_PAUSE_SECONDS)


def _fail_after(deadline, timeout, outcome):
    __tracebackhide__ = True
    if time.monotonic() > deadline:
        cause = outcome if isinstance(outcome, AssertionError) else None
        raise AssertionError(f"Still {outcome!r} after {timeout} seconds") from cause
