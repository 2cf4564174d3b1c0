"""Rate limits and slow tokens, for the installations that have them switched on. A restart forgets them."""

import math
from collections import deque
from dataclasses import dataclass, field, replace

from wakeline_sandbox.control_api import Limits, SlowToken
from wakeline_sandbox.github.errors import Refusal

WRITE_POINTS = 5

_MINUTE, _HOUR = 60, 3600
_SECONDARY = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."


@dataclass
class _Meter:
    limits: Limits
    admitted: deque[tuple[float, bool]] = field(default_factory=deque)
    """The time of each request of the last hour, and whether it wrote."""


class Limiter:
    def __init__(self) -> None:
        self._meters: dict[int, _Meter] = {}
        self._slow_next: dict[int, SlowToken] = {}
        self._slow_tokens: dict[int, SlowToken] = {}

    def switch(self, installation_id: int, limits: Limits | None) -> None:
        self._meters.pop(installation_id, None)
        if limits:
            self._meters[installation_id] = _Meter(limits)

    def slow_next_token(self, installation_id: int, slowness: SlowToken) -> None:
        self._slow_next[installation_id] = slowness

    def note_token(self, installation_id: int, serial: int) -> None:
        if slowness := self._slow_next.pop(installation_id, None):
            self._slow_tokens[serial] = slowness

    def admit(self, installation_id: int, serial: int, *, writes: bool, now: float) -> None:
        slowness = self._slow_tokens.pop(serial, None)
        if slowness and slowness.times > 0:
            self._slow_tokens[serial] = replace(slowness, times=slowness.times - 1)
            message = "Bad credentials" if slowness.status == 401 else "Resource not accessible by integration"
            raise Refusal(slowness.status, message)
        if meter := self._meters.get(installation_id):
            while meter.admitted and meter.admitted[0][0] <= now - _HOUR:
                meter.admitted.popleft()
            _check_primary(meter, now)
            _check_secondary(meter, writes, now)
            meter.admitted.append((now, writes))

    def admit_review(self, installation_id: int, comments: int) -> None:
        meter = self._meters.get(installation_id)
        if meter and comments > meter.limits.comments_per_review:
            raise Refusal(502, "Server Error")


def _check_primary(meter: _Meter, now: float) -> None:
    if len(meter.admitted) >= meter.limits.requests_per_hour:
        oldest = meter.admitted[0][0] if meter.admitted else now
        headers = {
            "x-ratelimit-limit": str(meter.limits.requests_per_hour),
            "x-ratelimit-remaining": "0",
            "x-ratelimit-reset": str(math.ceil(oldest + _HOUR)),
        }
        raise Refusal(403, "API rate limit exceeded for installation.", headers=headers)


def _check_secondary(meter: _Meter, writes: bool, now: float) -> None:
    limits = meter.limits
    # Each is a window, what it allows, and the cost of a read and of a write.
    budgets = (
        (_HOUR, limits.writes_per_hour, (0, 1)),
        (_MINUTE, limits.writes_per_minute, (0, 1)),
        (_MINUTE, limits.points_per_minute, (1, WRITE_POINTS)),
    )
    for window, allowed, costs in budgets:
        spent = [(at, costs[wrote]) for at, wrote in meter.admitted if at > now - window and costs[wrote]]
        if costs[writes] and sum(cost for _, cost in spent) + costs[writes] > allowed:
            wait = math.ceil(spent[0][0] + window - now) if spent else window
            headers = {"Retry-After": str(wait)} if limits.retry_after else None
            if limits.status == 422:
                error = {"resource": "IssueComment", "field": "base", "code": "abuse"}
                raise Refusal(422, "Validation Failed", [error], headers)
            raise Refusal(limits.status, _SECONDARY, headers=headers)
