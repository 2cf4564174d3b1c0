"""Formats token counts, costs, times and enums. An incomplete figure reads "at least", and an unknown "unknown"."""

from decimal import ROUND_DOWN, ROUND_HALF_EVEN, Context, Decimal
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Finding
from wakeline.trajectory.v1.run_pb2 import Run
from wakeline.type.v1.termination_pb2 import Termination
from wakeline.type.v1.usage_pb2 import Cost, TokenCount, Usage


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def enum_label(enum: Any, value: int) -> str:
    """Returns an enum value's name in lower case without its prefix: `step limit` for TERMINATION_STEP_LIMIT."""
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    name = enum.Name(value) if value in enum.values() else "unknown"
    return name.removeprefix(prefix).lower().replace("_", " ")


def tokens(count: TokenCount) -> str:
    return _qualified(f"{count.value:,}", count)


def usage(of: Usage) -> str:
    cached = f" ({tokens(of.cached)} cached)" if of.cached.value else ""
    simulated = " (simulated)" if of.simulated else ""
    return f"{tokens(of.input)} in{cached}, {tokens(of.output)} out{simulated}"


def money(cost: Cost) -> str:
    shown = _qualified(_dollars(cost.minimum or cost.amount, cost), cost)
    if cost.minimum not in ("", cost.amount):
        shown += f" ({_dollars(cost.amount, cost)} if uncached)"
    return shown + (" (simulated)" if cost.simulated else "")


def agent(run: Run) -> str:
    """Returns a run's agent with its version."""
    return f"{run.agent_id} {run.agent_version}".strip()


def status(run: Run) -> str:
    return enum_label(Termination, run.termination) if run.termination else "running"


def duration(length: float) -> str:
    """Formats a number of seconds."""
    length = max(length, 0)
    if length < 0.9995:
        return f"{length * 1000:.0f} ms"
    if length < 59.95:
        return f"{length:.1f} s"
    minutes, rest = divmod(round(length), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"


def timestamp(time: Timestamp) -> str:
    return f"{time.ToDatetime():%Y-%m-%d %H:%M:%S} UTC" if time.seconds else ""


def finding_location(finding: Finding) -> str:
    lines = f"{finding.start_line}-{finding.line}" if 0 < finding.start_line < finding.line else finding.line
    return f"{finding.path}:{lines}{' (base)' if finding.side == SIDE_BASE else ''}"


def _dollars(text: str, cost: Cost) -> str:
    amount = Decimal(text or 0)
    # Use four decimal places, or more if a small amount would otherwise round to zero.
    places = Decimal(1).scaleb(min(-4, amount.adjusted() - 1 if amount else 0))
    return f"${amount.quantize(places, ROUND_HALF_EVEN if cost.complete else ROUND_DOWN, Context(prec=60)):,f}"


def _qualified(figure: str, flags: TokenCount | Cost) -> str:
    if not flags.known:
        return "unknown"
    return figure if flags.complete else f"at least {figure}"
