"""Counts a run's tool calls as its steps arrive, so that statistics never have to read the steps again."""

from collections.abc import Iterable, Mapping

from wakeline.trajectory.v1.run_pb2 import STEP_KIND_TOOL_CALL, Step

# For each tool, its number of calls of each duration in microseconds, and the two counters below.
ToolUsage = Mapping[str, Mapping[str, int]]
FAILED, UNTIMED = "failed", "untimed"

# A run's further tools are counted together, under no name.
MAX_TOOLS = 256
# Rounding a call's duration keeps the counts small however many calls there are, and is off by under 5%.
_DIGITS = 2
# Rounding up must not pass the 10,000 years that a protobuf `Duration` can hold.
_LONGEST = 3 * 10**17


def with_steps(usage: ToolUsage, steps: Iterable[Step]) -> ToolUsage:
    """Returns a run's counts of tool calls, after adding the tool calls in `steps`."""
    changed: dict[str, dict[str, int]] = {}
    names = set(usage)
    for step in (step for step in steps if step.kind == STEP_KIND_TOOL_CALL):
        name = step.name if step.name in names or len(names) < MAX_TOOLS else ""
        if name not in changed:
            names.add(name)
            changed[name] = dict(usage.get(name, {}))
        for counter in (_duration(step), FAILED) if step.failed else (_duration(step),):
            changed[name][counter] = changed[name].get(counter, 0) + 1
    return {**usage, **changed} if changed else usage


def rounded(microseconds: int) -> int:
    """Rounds a duration to two significant digits. A negative one, from a clock that was set back, is zero."""
    return min(round(microseconds, _DIGITS - len(str(microseconds))), _LONGEST) if microseconds > 0 else 0


def _duration(step: Step) -> str:
    if not step.HasField("end_time"):
        return UNTIMED
    start, end = step.start_time, step.end_time
    return str(rounded((end.seconds - start.seconds) * 10**6 + (end.nanos - start.nanos) // 1000))
