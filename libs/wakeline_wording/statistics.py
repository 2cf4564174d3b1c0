"""Formats failure rates, percentiles of duration and summaries of feedback. What is not known is empty."""

from wakeline.trajectory.v1.service_pb2 import FeedbackSummary, Statistics, UsageGroup
from wakeline_wording import figures

CATCHING_UP = "Some stored runs are not counted yet, as after an upgrade. The figures will be whole in a few minutes."
_CATEGORIES_SHOWN = 3


def group_name(group: UsageGroup) -> str:
    """Returns a group's key, after its agent if it is a version."""
    return f"{group.agent_id} {group.key or '(no version)'}" if group.agent_id else group.key


def failure_rate(of: Statistics) -> str:
    return share(of.failure_rate) if of.ended else ""


def median(of: Statistics) -> str:
    return figures.duration(of.median_duration.ToMicroseconds() / 1e6) if of.HasField("median_duration") else ""


def p95(of: Statistics) -> str:
    return figures.duration(of.p95_duration.ToMicroseconds() / 1e6) if of.HasField("p95_duration") else ""


def feedback(of: FeedbackSummary) -> str:
    """Returns, for example, `helpful 80% of 15`, `score 0.71 (mean of 4)` or `tone: rude 2, curt 1`."""
    if not of.HasField("mean"):
        commonest = sorted(of.values.items(), key=lambda each: (-each[1], each[0]))
        counts = [f"{value} {count:,}" for value, count in commonest[:_CATEGORIES_SHOWN]]
        return f"{of.name}: {', '.join(counts)}{', ...' if commonest[_CATEGORIES_SHOWN:] else ''}"
    if of.values.get("true", 0) + of.values.get("false", 0) == of.count:
        return f"{of.name} {share(of.mean)} of {of.count:,}"
    return f"{of.name} {of.mean:.4g} (mean of {of.count:,})"


def share(fraction: float) -> str:
    """Formats a percentage, so that only none reads 0% and only all reads 100%."""
    if 0 < fraction < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < fraction < 1 else f"{100 * fraction:.1f}".removesuffix(".0") + "%"
