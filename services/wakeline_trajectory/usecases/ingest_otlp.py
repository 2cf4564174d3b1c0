"""Stores the spans and log records of OTLP exports. Each trace becomes one run."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.prices import PriceList
from wakeline_trajectory.domain import trace_gaps
from wakeline_trajectory.domain.errors import OwnerErased
from wakeline_trajectory.domain.pending_changes import Draft
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.domain.spans import Authority, Claims, Identities, Span, SpanLogs, merge_claims
from wakeline_trajectory.domain.text_blocks import Blocks, Ref
from wakeline_trajectory.domain.trace_gaps import MissingSpan
from wakeline_trajectory.store import runs, spans, steps
from wakeline_trajectory.usecases.count_calls import recount
from wakeline_trajectory.usecases.refuse_erased_runs import close_trace, of_erased_users
from wakeline_trajectory.usecases.reparse_spans import Source, reparse
from wakeline_trajectory.usecases.save_runs import save

MAX_LOG_BYTES = 32 * 2**20
MAX_LOG_EXPORTS = 10_000

# Both cases get one message, so that a member cannot tell a colleague's run from a deleted one.
_CLOSED = "The trace's run was deleted, or belongs to another user."
_CHANGED = "A span with this id was already stored with other content."
_TOO_MANY_LOGS = f"A span's log records may have {MAX_LOG_BYTES:,} bytes, and come in {MAX_LOG_EXPORTS:,} exports."

# A span's key: its run id and its span id.
_Key = tuple[str, str]


class Batch(NamedTuple):
    """The spans or log records of one export, and the caller who sent them."""

    caller: Caller
    parts: Sequence[Span | SpanLogs]


@dataclass(slots=True)
class _NewParts:
    """The spans and log records that this transaction adds to one trace."""

    # The claims of the new parts, merged with those of the stored run.
    claims: dict[str, list[Any]]
    spans: dict[str, Span] = field(default_factory=dict)
    # The new log records, each with its position among its span's log exports.
    logs: list[tuple[int, SpanLogs]] = field(default_factory=list)
    identities: list[Identities] = field(default_factory=list)
    # For each new part: its export's rejection counter, and how many items to add to it if the trace is rejected.
    reports: list[tuple[Counter[str], int]] = field(default_factory=list)

    @classmethod
    def to(cls, stored: Run | None) -> Self:
        return cls(dict(stored.claims or {}) if stored else {})

    def accepts(self, caller: Caller) -> bool:
        return not self.claims or caller.sees(self.claims["owner"][-1])

    def add_claims(self, caller: Caller, part: Span | SpanLogs) -> None:
        """Merges a part's claims. A part that a member sends belongs to that member, whichever user it names."""
        authority = Authority.SENDER if caller.sees_whole_tenant else Authority.MEMBER_TOKEN
        sender: Claims = {"owner": [authority, 0, "", caller.user]}
        merge_claims(self.claims, sender, part.claims)
        self.identities.append(
            part.identities if caller.sees_whole_tenant else part.identities._replace(users=frozenset([caller.user]))
        )


@dataclass(frozen=True, slots=True)
class _StoredParts:
    """The stored state of the spans that the exports contain or refer to."""

    digests: Mapping[_Key, bytes]
    missing: Collection[tuple[str, MissingSpan]]
    # The stored log exports of each span. Accepted new ones are appended.
    logs: defaultdict[_Key, list[Ref]]


async def ingest(tx: Transaction, exports: Sequence[Batch], prices: PriceList) -> list[Counter[str]]:
    """Stores the exports, and returns for each how many spans or log records were rejected, by reason."""
    ids = {part.run_id for export in exports for part in export.parts}
    removed = await runs.lock(tx, ids)
    stored = await runs.find(tx, ids)
    closed = removed.keys() | {run_id for run_id, run in stored.items() if run.claims is None}
    arrivals = {run_id: _NewParts.to(stored.get(run_id)) for run_id in ids - closed}
    known = await _load_stored(tx, [part for export in exports for part in export.parts], stored)
    reports = [_accept_parts(export, arrivals, known) for export in exports]

    changed = [run_id for run_id, new in arrivals.items() if new.identities]
    drafts = {run_id: Draft.of(stored.get(run_id), run_id, tx.now) for run_id in changed}
    await _join_logs(tx, drafts, arrivals, known)
    for run_id, draft in drafts.items():
        _update_draft(draft, arrivals[run_id], known)
    for draft in await of_erased_users(tx, drafts.values()):
        for report, count in arrivals[draft.run.run_id].reports:
            report[OwnerErased.message] += count
        await close_trace(tx, drafts.pop(draft.run.run_id))
    for run_id, error in (await recount(tx, list(drafts.values()), prices)).items():
        for report, count in arrivals[run_id].reports:
            report[error.message] += count
        if before := drafts.pop(run_id).before:
            # The stored run now lacks part of its trace, so its sums must be marked incomplete.
            drafts[run_id] = Draft.of(before, run_id, tx.now)
            drafts[run_id].set_dropped(sum(count for _, count in arrivals[run_id].reports))
    await save(tx, drafts.values())
    return reports


async def _load_stored(tx: Transaction, parts: Sequence[Span | SpanLogs], stored: Mapping[str, Run]) -> _StoredParts:
    continuing = [part for part in parts if part.run_id in stored]
    own = {part.key for part in continuing}
    parents = {(part.run_id, part.outline.parent_id) for part in continuing if isinstance(part, Span)}
    referred = own | {(run_id, span_id) for run_id, span_id in parents if span_id}
    digests = await steps.digests(tx, referred)
    candidates = [
        (run_id, MissingSpan(span_id, is_remote))
        for run_id, span_id in referred - digests.keys()
        for is_remote, count in ((False, stored[run_id].missing_spans), (True, stored[run_id].remote_parents))
        if count
    ]
    missing = await spans.find_missing(tx, candidates)
    # A span whose logs arrived before it is recorded as missing.
    awaited = own & {(run_id, span.span_id) for run_id, span in missing}
    logged = awaited | {part.key for part in continuing if isinstance(part, SpanLogs)}
    return _StoredParts(digests, missing, await spans.logs_of(tx, logged))


def _accept_parts(export: Batch, arrivals: Mapping[str, _NewParts], known: _StoredParts) -> Counter[str]:
    """Accepts or rejects an export's parts in order, as if each had its own transaction. Returns the rejections."""
    refused = Counter[str]()
    for part in export.parts:
        arrived = arrivals.get(part.run_id)
        if arrived is None or not arrived.accepts(export.caller):
            refused[_CLOSED] += part.count if isinstance(part, SpanLogs) else 1
        elif isinstance(part, SpanLogs):
            _add_logs(part, export.caller, arrived, known.logs[part.key], refused)
        else:
            _add_span(part, export.caller, arrived, known.digests.get(part.key), refused)
    return refused


def _add_span(span: Span, caller: Caller, arrived: _NewParts, stored: bytes | None, refused: Counter[str]) -> None:
    earlier = arrived.spans.get(span.outline.span_id)
    if (stored or (earlier or span).step.digest) != span.step.digest:
        refused[_CHANGED] += 1
    elif not stored:
        arrived.reports.append((refused, 1))
        if not earlier:
            arrived.add_claims(caller, span)
            arrived.spans[span.outline.span_id] = span if caller.sees_whole_tenant else span.from_member()


def _add_logs(new: SpanLogs, caller: Caller, arrived: _NewParts, refs: list[Ref], refused: Counter[str]) -> None:
    if new.ref in refs:
        return
    if len(refs) >= MAX_LOG_EXPORTS or sum(ref.size for ref in refs) + new.ref.size > MAX_LOG_BYTES:
        refused[_TOO_MANY_LOGS] += new.count
        return
    arrived.reports.append((refused, new.count))
    arrived.add_claims(caller, new)
    arrived.logs.append((len(refs), new))
    refs.append(new.ref)


async def _join_logs(
    tx: Transaction, drafts: Mapping[str, Draft], arrivals: Mapping[str, _NewParts], known: _StoredParts
) -> None:
    """Parses each span again together with its logs, if this transaction added the span or any of those logs."""
    readable = {run_id: arrivals[run_id] for run_id, draft in drafts.items() if not draft.run.erased}
    new = [span for arrived in readable.values() for span in arrived.spans.values() if known.logs.get(span.key)]
    old_keys = {each.key for arrived in readable.values() for _, each in arrived.logs if each.key in known.digests}
    old = await spans.find(tx, old_keys)
    sources = [Source(span.run_id, span.step.texts, known.logs[span.key]) for span in new]
    sources += [Source(key[0], texts, known.logs[key]) for key, texts in (await steps.texts_of(tx, old_keys)).items()]
    unsaved = defaultdict[str, Blocks](dict)
    for span in new:
        unsaved[span.run_id].update(span.step.blocks)
    for run_id, arrived in readable.items():
        for _, each in arrived.logs:
            unsaved[run_id].update(each.blocks)

    from_members = {span.key for span in new if span.outline.is_from_member}
    from_members |= {(span.run_id, span.outline.span_id) for span in old if span.outline.is_from_member}
    for span in await reparse(tx, sources, unsaved):
        joined, arrived = span.from_member() if span.key in from_members else span, arrivals[span.run_id]
        merge_claims(arrived.claims, joined.claims)
        if alone := arrived.spans.get(joined.outline.span_id):
            step = replace(joined.step, blocks=alone.step.blocks | joined.step.blocks)
            arrived.spans[joined.outline.span_id] = replace(joined, step=step)
        else:
            drafts[span.run_id].revise(joined)


def _update_draft(draft: Draft, arrived: _NewParts, known: _StoredParts) -> None:
    run_id = draft.run.run_id
    draft.set_claims(arrived.claims, Identities.union(arrived.identities))
    draft.add_steps([span.step for span in arrived.spans.values()])
    draft.outlines.update({span_id: span.outline for span_id, span in arrived.spans.items()})
    draft.logs = arrived.logs

    referred = trace_gaps.parents_of(span.outline for span in arrived.spans.values())
    referred.update(MissingSpan(each.span_id) for _, each in arrived.logs)
    absent = (
        span for span in referred if span.span_id not in arrived.spans and (run_id, span.span_id) not in known.digests
    )
    present = (MissingSpan(span_id, is_remote) for span_id in arrived.spans for is_remote in (False, True))
    draft.update_missing(
        newly_missing={span for span in absent if (run_id, span) not in known.missing},
        found={span for span in present if (run_id, span) in known.missing},
    )
