"""The pending changes to one run, collected in memory before a transaction writes them."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from wakeline._usage_tally import Tally
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_TOOL_CALL
from wakeline_trajectory.domain import tool_usage
from wakeline_trajectory.domain.distinct_model_calls import header_of
from wakeline_trajectory.domain.errors import RunTooLarge
from wakeline_trajectory.domain.model_calls import CountedCall
from wakeline_trajectory.domain.run import MAX_LABELS, MAX_MODELS, MAX_STEPS, Header, Run
from wakeline_trajectory.domain.spans import INVALID_USER, Authority, Claims, Identities, Outline, Span, SpanLogs
from wakeline_trajectory.domain.steps import NewStep
from wakeline_trajectory.domain.text_blocks import Blocks
from wakeline_trajectory.domain.trace_gaps import MissingSpan


@dataclass(slots=True)
class Draft:
    before: Run | None
    run: Run
    steps: list[NewStep] = field(default_factory=list)
    # The changed calls, by call id. A value of None deletes the call.
    calls: dict[str, CountedCall | None] = field(default_factory=dict)
    # The outlines of the new and the revised spans, by step id.
    outlines: dict[str, Outline] = field(default_factory=dict)
    # The id of the call that each new or stored span now describes, by step id.
    links: dict[str, str] = field(default_factory=dict)
    # The stored spans that were parsed again, by step id.
    revised: dict[str, NewStep] = field(default_factory=dict)
    # The new log records, each with its position among its span's log exports.
    logs: list[tuple[int, SpanLogs]] = field(default_factory=list)
    newly_missing: set[MissingSpan] = field(default_factory=set)
    found: set[MissingSpan] = field(default_factory=set)
    # The users and sessions that the trace's new parts and the run's row name.
    identities: Identities = field(default_factory=Identities)

    @classmethod
    def of(cls, stored: Run | None, run_id: str, now: datetime) -> Self:
        return cls(stored, stored or Run(run_id, Header(), create_time=now, update_time=now))

    @property
    def has_changes(self) -> bool:
        has_rows = self.calls or self.links or self.revised or self.logs or self.newly_missing or self.found
        names_several = len(self.identities.users) > 1 or self.names_other_sessions
        return bool(has_rows) or names_several or self.run != self.before

    @property
    def names_other_sessions(self) -> bool:
        """Whether the trace names any session other than the one in its header."""
        return bool(self.identities.sessions - {self.run.header.session_id})

    def blocks(self) -> Blocks:
        parts: list[NewStep | SpanLogs] = [*self.steps, *self.revised.values(), *(each for _, each in self.logs)]
        return {digest: data for part in parts for digest, data in part.blocks.items()}

    def change(self, **fields: Any) -> None:
        self.run = replace(self.run, **fields)

    def add_steps(self, new: list[NewStep]) -> None:
        self.steps += new
        by_tool = self.run.by_tool
        self.change(
            by_tool=None if by_tool is None else tool_usage.with_steps(by_tool, (each.step for each in new)),
            step_count=self.run.step_count + len(new),
            dropped_attributes=self.run.dropped_attributes + sum(each.step.dropped_attributes for each in new),
        )

    def set_claims(self, claims: Claims, identities: Identities) -> None:
        """Builds a trace's header from its claims. A trace of several users has no owner, so no member reads it."""
        self.identities = Identities.union([self.run.identities, identities])
        shared = self.run.shared or len(self.identities.users) > 1 or INVALID_USER in self.identities.users
        header = header_of(claims)
        self.change(claims=claims, header=replace(header, owner="") if shared else header, shared=shared)

    def revise(self, span: Span) -> None:
        self.revised[span.outline.span_id] = span.step
        self.outlines[span.outline.span_id] = span.outline
        if span.outline.kind == STEP_KIND_TOOL_CALL:
            self.change(by_tool=None)

    def update_missing(self, *, newly_missing: set[MissingSpan], found: set[MissingSpan]) -> None:
        self.newly_missing, self.found = newly_missing, found
        remote = sum(span.is_remote for span in newly_missing) - sum(span.is_remote for span in found)
        self.change(
            missing_spans=self.run.missing_spans + len(newly_missing) - len(found) - remote,
            remote_parents=self.run.remote_parents + remote,
        )

    def set_dropped(self, count: int) -> None:
        """Records how many of a trace's parts were rejected. The highest count is kept, so a retry changes nothing."""
        count = max(count, self.run.header.dropped_records)
        claims = {**(self.run.claims or {}), "dropped_records": [Authority.SENDER, 0, "", count]}
        self.change(claims=claims, header=replace(self.run.header, dropped_records=count))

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
            (run.missing_spans, MAX_STEPS, "missing spans"),
            (sum(tally["model_calls"] for tally in run.by_model.values()), MAX_STEPS, "model calls"),
            (len(run.header.labels), MAX_LABELS, "labels"),
        ):
            if count > limit:
                raise RunTooLarge(limit, things)
