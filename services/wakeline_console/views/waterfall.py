"""Lays out a run's steps on one time axis, with the attempts and waits inside each model call."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL, Run, Step
from wakeline_console.views.formats import seconds
from wakeline_wording.figures import duration

_MAX_DEPTH = 6
# The minimum width of a bar in percent, so that the shortest step is still visible.
_THINNEST = 0.5
# Every call waits a moment for capacity, and a bar for so short a wait would suggest a queue.
_BRIEFEST_WAIT_SECONDS = 0.05


class Bar(NamedTuple):
    kind: str
    left: float
    width: float
    title: str


@dataclass(frozen=True, slots=True)
class Scale:
    start: float
    length: float

    @classmethod
    def of(cls, run: Run, outermost: Sequence[Step]) -> Self:
        """Returns the axis that spans the run and its first and last steps, which may lie outside its own times."""
        timed: list[Run | Step] = [run, *outermost]
        times = [seconds(t) for of in timed for t in (of.start_time, of.end_time) if t.seconds]
        start = min(times, default=time.time())
        return cls(start, max(max(times, default=start) - start, 0.001))

    def bar(self, kind: str, start: float, end: float, title: str) -> Bar:
        left, right = (min(max((moment - self.start) / self.length * 100, 0), 100) for moment in (start, end))
        left = min(left, 100 - _THINNEST)
        return Bar(kind, round(left, 2), round(max(right - left, _THINNEST), 2), f"{title}: {duration(end - start)}")

    def span(self, kind: str, of: Run | Step, title: str) -> Bar:
        start = seconds(of.start_time)
        return self.bar(kind, start, seconds(of.end_time) if of.HasField("end_time") else start, title)


@dataclass(frozen=True, slots=True)
class Row:
    step: Step
    depth: int
    call: ModelCall | None
    bars: Sequence[Bar]


def rows(steps: Sequence[Step], calls: Mapping[str, ModelCall], scale: Scale) -> list[Row]:
    made = []
    for step, depth in _as_tree(steps):
        call = calls.get(step.call_id) if step.kind == STEP_KIND_MODEL_CALL else None
        whole = scale.span("failed" if step.failed else "own", step, "Failed" if step.failed else "Took")
        made.append(Row(step, depth, call, [whole, *(_attempt_bars(call, scale) if call else ())]))
    return made


def _as_tree(steps: Sequence[Step]) -> Iterator[tuple[Step, int]]:
    """Yields each step after its parent, with its depth. A step whose parent is on another page has depth 1."""
    children = defaultdict(list)
    for step in steps:
        children[step.parent_step_id].append(step)
    listed, shown = {step.step_id for step in steps}, set()
    # Steps that name each other as parents have no root, and come last.
    for root in sorted(steps, key=lambda step: step.parent_step_id in listed):
        waiting = [(root, int(bool(root.parent_step_id)))]
        while waiting:
            step, depth = waiting.pop()
            if step.step_id not in shown:
                shown.add(step.step_id)
                yield step, min(depth, _MAX_DEPTH)
                waiting += [(child, depth + 1) for child in reversed(children[step.step_id])]


def _attempt_bars(call: ModelCall, scale: Scale) -> Iterator[Bar]:
    began = seconds(call.start_time)
    for event in call.events:
        at, delay, queued = seconds(event.time), seconds(event.retry_delay), seconds(event.capacity_wait)
        if event.kind == observed.CALL_EVENT_KIND_ATTEMPT_STARTED:
            began = at
            if delay:
                yield scale.bar("wait", at - delay, at, "Waited to retry")
        elif event.kind == observed.CALL_EVENT_KIND_ATTEMPT_FINISHED:
            began = at - seconds(event.duration) if event.HasField("duration") else began
            if event.outcome == observed.OUTCOME_FAILED:
                yield scale.bar("failed", began, at, f"Attempt {event.attempt} failed")
            if delay:
                yield scale.bar("wait", at, at + delay, "Waited to retry")
        if queued >= _BRIEFEST_WAIT_SECONDS and event.kind != observed.CALL_EVENT_KIND_CALL_FINISHED:
            yield scale.bar("wait", began, began + queued, "Waited for capacity")
