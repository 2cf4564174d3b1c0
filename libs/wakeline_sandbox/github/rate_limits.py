"""Simulates GitHub's rate limits and its brief rejection of new tokens. Off by default, and reset by a restart."""

import math
from collections import deque
from dataclasses import dataclass, field, replace

from wakeline_sandbox.control_types import Limits, TokenRejection
from wakeline_sandbox.github.errors import HttpError

WRITE_POINTS = 5

_MINUTE, _HOUR = 60, 3600
_SECONDARY = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."


@dataclass
class _Meter:
    limits: Limits
    admitted: deque[tuple[float, bool]] = field(default_factory=deque)
    """For each request accepted in the last hour: its time, and whether it was a write."""


class Limiter:
    def __init__(self) -> None:
        self._meters: dict[int, _Meter] = {}
        self._pending_rejections: dict[int, TokenRejection] = {}
        self._token_rejections: dict[int, TokenRejection] = {}

    def switch(self, installation_id: int, limits: Limits | None) -> None:
        self._meters.pop(installation_id, None)
        if limits:
            self._meters[installation_id] = _Meter(limits)

    def reject_next_token(self, installation_id: int, rejection: TokenRejection) -> None:
        self._pending_rejections[installation_id] = rejection

    def register_token(self, installation_id: int, serial: int) -> None:
        if rejection := self._pending_rejections.pop(installation_id, None):
            self._token_rejections[serial] = rejection

    def admit(self, installation_id: int, serial: int, *, writes: bool, now: float) -> None:
        rejection = self._token_rejections.pop(serial, None)
        if rejection and rejection.times > 0:
            self._token_rejections[serial] = replace(rejection, times=rejection.times - 1)
            message = "Bad credentials" if rejection.status == 401 else "Resource not accessible by integration"
            raise HttpError(rejection.status, message)
        if meter := self._meters.get(installation_id):
            while meter.admitted and meter.admitted[0][0] <= now - _HOUR:
                meter.admitted.popleft()
            _check_primary(meter, now)
            _check_secondary(meter, writes, now)
            meter.admitted.append((now, writes))

    def admit_review(self, installation_id: int, comments: int) -> None:
        meter = self._meters.get(installation_id)
        if meter and comments > meter.limits.comments_per_review:
            raise HttpError(502, "Server Error")


def _check_primary(meter: _Meter, now: float) -> None:
    if len(meter.admitted) >= meter.limits.requests_per_hour:
        oldest = meter.admitted[0][0] if meter.admitted else now
        headers = {
            "x-ratelimit-limit": str(meter.limits.requests_per_hour),
            "x-ratelimit-remaining": "0",
            "x-ratelimit-reset": str(math.ceil(oldest + _HOUR)),
        }
        raise HttpError(403, "API rate limit exceeded for installation.", headers=headers)


def _check_secondary(meter: _Meter, writes: bool, now: float) -> None:
    limits = meter.limits
    # Each budget is (window in seconds, limit, (cost of a read, cost of a write)).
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
                raise HttpError(422, "Validation Failed", [error], headers)
            raise HttpError(limits.status, _SECONDARY, headers=headers)
