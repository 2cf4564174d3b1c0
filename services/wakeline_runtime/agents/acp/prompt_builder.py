"""What an outside agent is prompted with: the turn's input, and whatever else it needs and does not remember."""

from wakeline.history.v1.entry_pb2 import ENTRY_KIND_SYSTEM, Entry, Part
from wakeline.history.v1.rendering_pb2 import CONTEXT_FORMAT_CHAT_COMPLETIONS
from wakeline.history.v1.service_pb2 import RenderContextRequest
from wakeline_runtime.agents.acp import history_replay
from wakeline_runtime.agents.acp.history_replay import Retelling
from wakeline_runtime.transcript import entries
from wakeline_runtime.turn.transcript_writer import Journal


async def briefing(journal: Journal, *, remembers: bool) -> list[Part]:
    """After a takeover the input is sent again, because the agent may have died before it had saved any of it."""
    run = journal.ledger.run
    instructions, prompt = await _input(journal)
    before, after = [], []
    if run.settled_position and not remembers:
        instructions = [*await _standing_instructions(journal), *instructions]
        if earlier := await _retold(journal, run.settled_checkpoint_id, after=0):
            before.append(Part(text=f"{history_replay.EARLIER}\n{earlier}"))
    if run.model_calls:
        done = await _retold(journal, run.head_checkpoint_id, after=prompt.position)
        after.append(Part(text=f"{history_replay.INTERRUPTED}\n{done}"))
    return [*instructions, *before, *(prompt.parts or [Part(text=history_replay.GO_ON)]), *after]


async def _input(journal: Journal) -> tuple[list[Part], Entry]:
    run = journal.ledger.run
    prompt_id = entries.of_input(run, "", ()).entry_id
    instructions: list[Part] = []
    # One at a time, since what follows the input after a takeover may be large.
    for position in range(run.first_position, run.head_position + 1):
        async for entry in journal.client.entries(
            journal.session_id, checkpoint_id=run.head_checkpoint_id, start_position=position, limit=1
        ):
            if entry.entry_id == prompt_id:
                return instructions, entry
            if entry.turn_id == run.run_id and entry.kind == ENTRY_KIND_SYSTEM:
                instructions += entry.parts
    raise LookupError("The turn's input is not in its session.")


async def _standing_instructions(journal: Journal) -> list[Part]:
    request = RenderContextRequest(
        session_id=journal.session_id,
        checkpoint_id=journal.ledger.run.settled_checkpoint_id,
        format=CONTEXT_FORMAT_CHAT_COMPLETIONS,
        max_entries=1,
    )
    messages = (await journal.client.render(request)).arguments()["messages"]
    return [Part(text=message["content"]) for message in messages if message["role"] == "system"]


async def _retold(journal: Journal, checkpoint_id: str, *, after: int) -> str:
    told = Retelling()
    async for entry in journal.client.entries(journal.session_id, checkpoint_id=checkpoint_id, newest_first=True):
        if entry.position <= after or not told.add_older(entry):
            break
    return told.text
