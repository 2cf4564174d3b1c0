"""How replays and their comparisons are put into words. An unknown figure is never shown as a number."""

from collections import Counter
from decimal import Decimal

from wakeline._comparison.run_comparison import ComparedRun, RunComparison
from wakeline._comparison.tool_calls import ToolCallPair
from wakeline._comparison.totals import ReplayedRun, ReplayTotals
from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline.runtime.v1 import replay_pb2 as pb
from wakeline.type.v1.usage_pb2 import Cost
from wakeline_wording import figures
from wakeline_wording.figures import plural

_DIVERGENCES = {pb.DIVERGENCE_KIND_REFUSED: "refused", pb.DIVERGENCE_KIND_RAN_LIVE: "ran live"}


def estimate(of: pb.EstimateReplayResponse) -> str:
    """Returns a sentence that says what a replay would cost."""
    what = f"Replaying {plural(of.run_count, 'run')} on {of.model}"
    if not of.priced:
        return f"{what} has an unknown cost, because the model has no price."
    if not of.cost.known:
        return f"{what} has an unknown cost, because the originals' tokens were not recorded."
    amount = figures.money(Cost(amount=of.cost.amount, known=True, complete=True, simulated=of.cost.simulated))
    if of.runs_without_usage:
        return f"{what} costs about {amount}, plus an unknown amount for {plural(of.runs_without_usage, 'run')}."
    return f"{what} costs about {amount}."


def skipped(of: pb.EstimateReplayResponse) -> list[str]:
    """Returns a sentence for each reason for which a replay would skip runs."""
    counts = Counter(each.error.message for each in of.skipped)
    return [f"{plural(count, 'run')} cannot be replayed: {message}" for message, count in counts.most_common()]


def status(replay: pb.Replay) -> str:
    return figures.enum_label(pb.ReplayStatus, replay.status)


def progress(of: pb.ReplayProgress) -> str:
    others = {"failed": of.failed, "skipped": of.skipped, "running": of.running, "pending": of.pending}
    rest = "".join(f", {count:,} {word}" for word, count in (others | {"deleted": of.deleted}).items() if count)
    return f"{of.completed:,} of {plural(of.total + of.deleted, 'run')} completed{rest}"


def spent(replay: pb.Replay) -> str:
    """Returns what a replay has cost so far, which includes estimates, with its limit."""
    cost = Cost(amount=replay.cost.amount, known=True, complete=True, simulated=replay.cost.simulated)
    limit = f", of at most ${replay.max_cost}" if replay.max_cost else ""
    return (f"about {figures.money(cost)}" if replay.cost.known else "unknown") + limit


def totals(of: ReplayTotals) -> dict[str, str]:
    """Returns the totals that have something to say, by label."""
    rows = {"Compared": f"{of.compared:,} of {plural(of.runs, 'run')}"}
    if not of.compared:
        return rows
    if of.accepted:
        rows["Accepted findings"] = f"{of.accepted_kept:,} of {of.accepted:,} kept"
    if of.rejected:
        rows["Rejected findings"] = f"{of.rejected_gone:,} of {of.rejected:,} gone"
    if of.reviews:
        rows["All findings"] = _counted(kept=of.kept_findings, lost=of.lost_findings, gained=of.gained_findings)
    if of.helpful:
        rows["Helpful answers"] = f"{of.helpful_kept:,} of {of.helpful:,} the same"
    if of.unhelpful:
        rows["Unhelpful answers"] = f"{of.unhelpful_changed:,} of {of.unhelpful:,} changed"
    rows["All answers"] = _counted(same=of.same_answers, changed=of.changed_answers, unknown=of.unknown_answers)
    rows["Tool calls"] = _counted(same=of.same_calls, new=of.new_calls, missing=of.missing_calls)
    if of.divergences:
        rows["Divergences"] = f"{of.divergences:,} in {plural(of.runs_with_divergences, 'run')}"
    rows["Time"] = _time_change(of.original_seconds, of.replayed_seconds)
    rows["Cost"] = _cost_change(of.original_cost, of.replayed_cost)
    return rows


def seconds(length: float | None) -> str:
    return "unknown" if length is None else figures.duration(length)


def outcome(run: ReplayedRun) -> str:
    """Returns one or two words for what became of a source run."""
    if run.replay_run.status != pb.REPLAY_RUN_STATUS_COMPLETED:
        return figures.enum_label(pb.ReplayRunStatus, run.replay_run.status)
    if run.problem or not run.comparison:
        return "not compared"
    if _differences(run.comparison, run.call_counts):
        return "changed"
    return "same" if run.comparison.answer == "same" else "unknown"


def summary(run: ReplayedRun) -> str:
    """Returns how a run differs from its source, or why it was not compared."""
    if run.problem or not run.comparison:
        return run.problem
    parts = _differences(run.comparison, run.call_counts)
    if count := run.replay_run.divergence_count:
        parts.append(plural(count, "divergence"))
    if run.comparison.answer == "unknown":
        parts.append("an answer was not recorded")
    return ", ".join(parts)


def subject(comparison: RunComparison | None) -> str:
    """Returns what both runs worked on: a pull request, or the beginning of a prompt."""
    if comparison is None:
        return ""
    return comparison.original.run.pull_request or comparison.original.prompt or comparison.replayed.prompt


def facts(comparison: RunComparison) -> dict[str, tuple[str, str]]:
    """Returns the agent, time and cost of both runs, by label."""
    old, new = _facts(comparison.original), _facts(comparison.replayed)
    return {label: (old[label], new[label]) for label in old}


def thumbs(comparison: RunComparison | None) -> str:
    """Returns what people made of the original as a whole."""
    return {True: "helpful", False: "not helpful", None: ""}[comparison.helpful if comparison else None]


def call_change(pair: ToolCallPair) -> str:
    return f"diverged, {_DIVERGENCES.get(pair.divergence.kind, 'unknown')}" if pair.divergence else pair.change


def finding_rows(comparison: RunComparison) -> list[tuple[str, str, Finding | None, Finding | None]]:
    """Returns each finding's change, the verdict on its original, and the finding as each review has it."""
    if not (found := comparison.findings):
        return []
    rows: list[tuple[str, Finding | None, Finding | None]] = [
        *(("lost", each, None) for each in found.lost),
        *(("gained", None, each) for each in found.gained),
        *(("kept", *pair) for pair in found.kept),
    ]
    words = {True: "accepted", False: "rejected", None: ""}
    return [(change, words[comparison.verdicts.get(old.key) if old else None], old, new) for change, old, new in rows]


def _facts(side: ComparedRun) -> dict[str, str]:
    run = side.run
    return {
        "Agent": f"{run.agent_id}, version {run.agent_version}" if run.agent_version else run.agent_id,
        "Model": run.model,
        "Status": figures.status(run),
        "Time": seconds(side.seconds),
        "Tokens": figures.tokens(run.usage.total),
        "Cost": figures.money(run.cost),
    }


def _differences(comparison: RunComparison, calls: Counter[str]) -> list[str]:
    findings = Counter((change, verdict) for change, verdict, _, _ in finding_rows(comparison) if change != "kept")
    return [
        *(f"{plural(count, f'{verdict} finding'.strip())} {change}" for (change, verdict), count in findings.items()),
        *(["answer changed"] if comparison.answer == "changed" else []),
        *(plural(count, f"{change} tool call") for change, count in calls.items() if change != "same"),
    ]


def _time_change(old: float | None, new: float | None) -> str:
    return f"{seconds(old)} → {seconds(new)}" + (_percent(new / old) if old and new is not None else "")


def _cost_change(old: Cost, new: Cost) -> str:
    is_exact = old.complete and new.complete and Decimal(old.amount or 0)
    change = _percent(Decimal(new.amount or 0) / Decimal(old.amount)) if is_exact else ""
    return f"{figures.money(old)} → {figures.money(new)}{change}"


def _counted(**counts: int) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count) or "none"


def _percent(ratio: Decimal | float) -> str:
    return f" ({round((ratio - 1) * 100):+,}%)"
