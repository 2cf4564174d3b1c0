"""A whole replay beside its source runs."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from wakeline._comparison import thresholds
from wakeline._comparison.totals import ReplayedRun, ReplayTotals, totals_of
from wakeline.runtime.v1.replay_pb2 import REPLAY_STATUS_RUNNING, Replay


@dataclass(frozen=True)
class ReplayComparison:
    """A replay, with the comparison of each of its runs and their totals."""

    replay: Replay
    # In the order in which they were given.
    runs: Sequence[ReplayedRun]

    @functools.cached_property
    def totals(self) -> ReplayTotals:
        return totals_of(self.runs, self.replay.progress.deleted)

    def failures(self, *fail_on: str) -> list[str]:
        """Returns why the replay does not pass thresholds such as `lost-accepted>10%`, or an empty list if it does.

        A replay that has not ended does not pass. Nor does one with a run that was not compared, unless a threshold
        for `uncompared` allows that.

        Raises:
            ValueError: A threshold is not valid.
        """
        parsed = [thresholds.Threshold.parse(each) for each in fail_on]
        if self.replay.status == REPLAY_STATUS_RUNNING:
            return ["The replay has not ended."]
        return thresholds.failures(self.totals, parsed)
