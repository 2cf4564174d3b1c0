"""Adds up the comparisons of a replay's runs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from wakeline._comparison.run_comparison import ComparedRun, RunComparison
from wakeline._usage_tally import Tally
from wakeline.runtime.v1 import replay_pb2 as pb
from wakeline.type.v1.usage_pb2 import Cost

_UNFINISHED = {
    pb.REPLAY_RUN_STATUS_PENDING: "It has not started.",
    pb.REPLAY_RUN_STATUS_RUNNING: "It has not ended.",
}


@dataclass(frozen=True)
class ReplayedRun:
    """One source run of a replay, and what became of it."""

    replay_run: pb.ReplayRun
    # None unless the new run has completed, and the records of both runs were found.
    comparison: RunComparison | None = None

    @property
    def problem(self) -> str:
        """Why the run is not in the totals. Empty if it is."""
        run = self.replay_run
        if run.status != pb.REPLAY_RUN_STATUS_COMPLETED:
            return _UNFINISHED.get(run.status) or run.error.message or "It did not complete."
        if self.comparison is None:
            return "The record of one of the runs has not arrived, or was deleted."
        return self.comparison.problem

    @property
    def call_counts(self) -> Counter[str]:
        """How many tool calls are the `same`, `new` and `missing`. The replay's counts cover those without a step."""
        run, comparison = self.replay_run, self.comparison
        if comparison is None:
            return Counter()
        if run.recorded_calls and not (comparison.original.tool_calls or comparison.original.review):
            # The original has its calls only within its messages, as some traces do.
            missing = run.recorded_calls - run.matched_calls
            return +Counter(same=run.matched_calls, new=run.divergence_count, missing=missing)
        # A subrun's divergence is a new call too.
        return Counter[str](pair.change for pair in comparison.tool_calls) | Counter(new=run.divergence_count)


@dataclass(frozen=True, kw_only=True)
class ReplayTotals:
    """The sums of a replay. All but `runs` cover only the runs that were compared, so that both sides are alike."""

    runs: int
    compared: int
    original_cost: Cost
    replayed_cost: Cost
    # None if the time of any run is unknown.
    original_seconds: float | None
    replayed_seconds: float | None

    same_answers: int = 0
    changed_answers: int = 0
    unknown_answers: int = 0
    # Originals with a thumbs-up, and how many of their answers are known to be the same.
    helpful: int = 0
    helpful_kept: int = 0
    # Originals with a thumbs-down, and how many of their answers are known to have changed.
    unhelpful: int = 0
    unhelpful_changed: int = 0

    same_calls: int = 0
    new_calls: int = 0
    missing_calls: int = 0
    divergences: int = 0
    # The runs with a new or a missing tool call, and those with a divergence.
    runs_with_changed_calls: int = 0
    runs_with_divergences: int = 0

    reviews: int = 0
    kept_findings: int = 0
    lost_findings: int = 0
    gained_findings: int = 0
    # The original findings that were accepted or rejected, and how many of them the new reviews kept or dropped.
    accepted: int = 0
    accepted_kept: int = 0
    rejected: int = 0
    rejected_gone: int = 0


def totals_of(runs: Sequence[ReplayedRun], deleted: int = 0) -> ReplayTotals:
    """Adds up the listed runs. The `deleted` ones, which are not listed, count as not compared."""
    compared = [(each.comparison, each) for each in runs if each.comparison and not each.problem]
    counts = Counter[str]()
    for comparison, run in compared:
        counts.update(_counts(comparison, run.call_counts, run.replay_run.divergence_count))
    old, new = [each.original for each, _ in compared], [each.replayed for each, _ in compared]
    return ReplayTotals(
        runs=len(runs) + deleted,
        compared=len(compared),
        original_cost=_cost(old),
        replayed_cost=_cost(new),
        original_seconds=_seconds(old),
        replayed_seconds=_seconds(new),
        **counts,
    )


def _counts(comparison: RunComparison, calls: Counter[str], divergences: int) -> Counter[str]:
    answer, helpful = comparison.answer, comparison.helpful
    counts = Counter({f"{change}_calls": count for change, count in calls.items()})
    counts.update(
        {f"{answer}_answers": 1},
        helpful=int(helpful is True),
        helpful_kept=int(helpful is True and answer == "same"),
        unhelpful=int(helpful is False),
        unhelpful_changed=int(helpful is False and answer == "changed"),
        divergences=divergences,
        runs_with_divergences=int(divergences > 0),
        runs_with_changed_calls=int(calls["same"] < calls.total()),
    )
    if found := comparison.findings:
        counts.update(
            found.count(comparison.verdicts)._asdict(),
            reviews=1,
            kept_findings=len(found.kept),
            lost_findings=len(found.lost),
            gained_findings=len(found.gained),
        )
    return counts


def _cost(runs: Iterable[ComparedRun]) -> Cost:
    return Tally.total(Tally.of_cost(each.run.cost) for each in runs).cost()


def _seconds(runs: Sequence[ComparedRun]) -> float | None:
    known = [each.seconds for each in runs if each.seconds is not None]
    return round(sum(known), 3) if len(known) == len(runs) else None
