"""Reads a run's steps, with previews of their text or the full text."""

from collections.abc import Mapping, Sequence

from wakeline.trajectory.v1.run_pb2 import Step
from wakeline.trajectory.v1.service_pb2 import ListStepsRequest
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.domain import trace_gaps
from wakeline_trajectory.domain.errors import TextErased
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.domain.spans import Authority
from wakeline_trajectory.domain.steps import PREVIEW_BYTES, PREVIEWED, TEXTS, StoredStep
from wakeline_trajectory.domain.text_blocks import Ref
from wakeline_trajectory.store import runs, spans, steps, texts
from wakeline_trajectory.usecases.reparse_spans import Source


async def page(tx: Transaction, request: ListStepsRequest) -> Page[Step]:
    run, cursor = await runs.get_visible(tx, request.run_id), Cursor(request, tx.tenant)
    listed = await steps.page(tx, run.run_id, cursor, newest_first=request.newest_first, call_id=request.call_id)
    if not run.erased:
        await _add_previews(tx, run.run_id, await withhold_unverified(tx, run, listed.items))
    return listed.map(lambda each: each.step)


async def get(tx: Transaction, run_id: str, step_id: str) -> Step:
    run = await runs.get_visible(tx, run_id)
    stored = await steps.get(tx, run_id, step_id)
    if not run.erased:
        await _add_previews(tx, run_id, await withhold_unverified(tx, run, [stored]))
    return stored.step


async def texts_of(tx: Transaction, run_id: str, step_id: str) -> dict[str, Ref]:
    run = await runs.get_visible(tx, run_id)
    stored = await steps.get(tx, run_id, step_id)
    if run.erased:
        raise TextErased
    return stored.texts if await withhold_unverified(tx, run, [stored]) else {}


async def span_and_logs(tx: Transaction, run_id: str, step_id: str, present: Mapping[str, Ref]) -> list[bytes]:
    """Returns the stored bytes of a span's resource and scope, of the span, and of each of its log exports."""
    refs = Source(run_id, present, (await spans.logs_of(tx, [(run_id, step_id)]))[run_id, step_id]).refs
    return await texts.read(tx, run_id, refs, 0, max(each.size for each in refs))


def may_withhold(tx: Transaction, run: Run) -> bool:
    is_settled = run.authority_on("owner") in (None, Authority.ROOT_SPAN, Authority.ENTRY_SPAN)
    return bool(run.missing_steps) and not (tx.caller.sees_whole_tenant or is_settled)


async def withhold_unverified(tx: Transaction, run: Run, stored: Sequence[StoredStep]) -> Sequence[StoredStep]:
    """Returns the steps that the caller may read. A span is withheld while a missing parent may name another user."""
    if not may_withhold(tx, run):
        return stored
    unknown = trace_gaps.of_unknown_user(
        await spans.with_ancestors(tx, run.run_id, [each.step.step_id for each in stored])
    )
    for each in stored:
        if each.step.step_id in unknown:
            # Hide the parent's id too: a member could send a span with that id, and so unlock its children.
            each.step.withheld, each.step.parent_step_id, each.step.name = True, "", ""
    return [each for each in stored if not each.step.withheld]


async def _add_previews(tx: Transaction, run_id: str, stored: Sequence[StoredStep]) -> None:
    present = [(each, name) for each in stored for name in TEXTS if name in each.texts]
    for each, name in present:
        text = getattr(each.step, name)
        text.size_bytes = each.texts[name].size
        text.cut_by_writer = text.truncated
        text.truncated |= text.size_bytes > (PREVIEW_BYTES if name in PREVIEWED else 0)
    shown = [(each, name) for each, name in present if name in PREVIEWED]
    beginnings = await texts.read(tx, run_id, [each.texts[name] for each, name in shown], 0, PREVIEW_BYTES)
    for (each, name), beginning in zip(shown, beginnings, strict=True):
        # Truncation can split only the last character.
        getattr(each.step, name).text = beginning.decode(errors="ignore")
