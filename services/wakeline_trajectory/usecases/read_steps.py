"""Reads steps together with their text."""

from wakeline.trajectory.v1.run_pb2 import Step
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.domain.blocks import Ref
from wakeline_trajectory.domain.errors import TextErased
from wakeline_trajectory.domain.steps import PREVIEW_BYTES, PREVIEWED, TEXTS
from wakeline_trajectory.store import runs, steps, texts


async def page(tx: Transaction, run_id: str, cursor: Cursor) -> Page[Step]:
    run = await runs.visible(tx, run_id)
    listed = await steps.page(tx, run_id, cursor)
    if not run.erased:
        held = [(each, name) for each in listed.items for name in TEXTS if name in each.texts]
        for each, name in held:
            text = getattr(each.step, name)
            text.size_bytes = each.texts[name].size
            text.cut_by_writer = text.truncated
            text.truncated |= text.size_bytes > (PREVIEW_BYTES if name in PREVIEWED else 0)
        shown = [(each, name) for each, name in held if name in PREVIEWED]
        beginnings = await texts.read(tx, run_id, [each.texts[name] for each, name in shown], 0, PREVIEW_BYTES)
        for (each, name), beginning in zip(shown, beginnings, strict=True):
            # Only the last character can be broken, by the cut.
            getattr(each.step, name).text = beginning.decode(errors="ignore")
    return listed.map(lambda each: each.step)


async def texts_of(tx: Transaction, run_id: str, step_id: str) -> dict[str, Ref]:
    run = await runs.visible(tx, run_id)
    stored = await steps.get(tx, run_id, step_id)
    if run.erased:
        raise TextErased
    return stored.texts
