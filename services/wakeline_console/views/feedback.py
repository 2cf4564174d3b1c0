"""Divides a run's feedback among the panels that show it: the run's own, a step's or a finding's."""

from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.trajectory.v1.feedback_pb2 import Feedback

ITEMS_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Panel:
    """The thumbs of one target, and the feedback that is listed beneath them."""

    run_id: str
    step_id: str
    finding_key: str
    # The visitor's own thumb, if they gave one.
    thumb: Feedback | None
    listed: Sequence[Feedback]
    has_more: bool


@dataclass(frozen=True, slots=True)
class RunFeedback:
    run_id: str
    items: Sequence[Feedback]
    own_thumbs: Sequence[Feedback]

    def panel(self, step_id: str = "", finding_key: str = "") -> Panel:
        """Returns a target's panel. The run's own panel also lists the feedback on its steps and findings."""

        def is_on_target(each: Feedback) -> bool:
            return (each.step_id, each.finding_key) == (step_id, finding_key)

        thumb = next((each for each in self.own_thumbs if is_on_target(each) and each.value.HasField("boolean")), None)
        listed = list(filter(is_on_target, self.items)) if step_id or finding_key else self.items
        return Panel(self.run_id, step_id, finding_key, thumb, listed[:ITEMS_SHOWN], len(listed) > ITEMS_SHOWN)
