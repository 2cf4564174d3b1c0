"""The changes to one run that a transaction is about to write."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from wakeline.tally import Tally
from wakeline_trajectory.domain.calls import CountedCall
from wakeline_trajectory.domain.errors import RunTooLarge
from wakeline_trajectory.domain.run import MAX_LABELS, MAX_MODELS, MAX_STEPS, Header, Run
from wakeline_trajectory.domain.spans import Outline
from wakeline_trajectory.domain.steps import NewStep


@dataclass(slots=True)
class Draft:
    before: Run | None
    run: Run
    steps: list[NewStep] = field(default_factory=list)
    # By call id. None removes a call.
    calls: dict[str, CountedCall | None] = field(default_factory=dict)
    # By step id, for the new steps that are spans.
    outlines: dict[str, Outline] = field(default_factory=dict)
    # By step id: the call that a span, new or stored, now describes.
    links: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, stored: Run | None, run_id: str, now: datetime) -> Self:
        return cls(stored, stored or Run(run_id, Header(), create_time=now, update_time=now))

    @property
    def is_news(self) -> bool:
        return bool(self.calls) or self.run != self.before

    def change(self, **fields: Any) -> None:
        self.run = replace(self.run, **fields)

    def add_steps(self, new: list[NewStep]) -> None:
        self.steps += new
        self.change(
            step_count=self.run.step_count + len(new),
            dropped_attributes=self.run.dropped_attributes + sum(each.step.dropped_attributes for each in new),
        )

    def replace_call(self, call_id: str, old: CountedCall | None, new: CountedCall | None) -> None:
        by_model = dict(self.run.by_model)
        if old:
            by_model[old.model] = by_model.get(old.model, Tally()) + -old.tally
        if new:
            by_model[new.model] = by_model.get(new.model, Tally()) + new.tally
        self.calls[call_id] = new
        self.change(by_model={model: tally for model, tally in by_model.items() if tally})
        if len(self.run.by_model) > MAX_MODELS:
            raise RunTooLarge(MAX_MODELS, "models")

    def check_limits(self) -> None:
        run = self.run
        for count, limit, things in (
            (run.step_count, MAX_STEPS, "steps"),
            (sum(tally["model_calls"] for tally in run.by_model.values()), MAX_STEPS, "model calls"),
            (len(run.header.labels), MAX_LABELS, "labels"),
        ):
            if count > limit:
                raise RunTooLarge(limit, things)
