"""Builds an ACP agent's prompt: the turn's input, plus the instructions and history that the agent lacks."""

from wakeline.history.v1.entry_pb2 import ENTRY_KIND_SYSTEM, Entry, Part
from wakeline_runtime.agents.acp import history_replay
from wakeline_runtime.agents.acp.history_replay import HistoryReplay
from wakeline_runtime.transcript import entries
from wakeline_runtime.turn.transcript_writer import TranscriptWriter


async def build_prompt(transcript: TranscriptWriter, *, remembers: bool) -> list[Part]:
    """Returns the prompt's parts. After failover the input is sent again, as the agent may not have saved it."""
    run = transcript.state.run
    instructions, prompt = await _input(transcript)
    before, after = [], []
    if run.settled_position and not remembers:
        instructions[:0] = [Part(text=text) for text in await transcript.read_instructions(run.settled_checkpoint_id)]
        if earlier := await _replay(transcript, run.settled_checkpoint_id, after=0):
            before.append(Part(text=f"{history_replay.EARLIER}\n{earlier}"))
    if run.model_calls:
        done = await _replay(transcript, run.head_checkpoint_id, after=prompt.position)
        after.append(Part(text=f"{history_replay.INTERRUPTED}\n{done}"))
    return [*instructions, *before, *(prompt.parts or [Part(text=history_replay.GO_ON)]), *after]


async def _input(transcript: TranscriptWriter) -> tuple[list[Part], Entry]:
    run = transcript.state.run
    prompt_id = entries.prompt_id(run)
    instructions: list[Part] = []
    # Read one entry at a time, because the entries after the input may be large after failover.
    for position in range(run.first_position, run.head_position + 1):
        async for entry in transcript.client.entries(
            transcript.session_id, checkpoint_id=run.head_checkpoint_id, start_position=position, limit=1
        ):
            if entry.entry_id == prompt_id:
                return instructions, entry
            if entry.turn_id == run.run_id and entry.kind == ENTRY_KIND_SYSTEM:
                instructions += entry.parts
    raise LookupError("The turn's input is not in its session.")


async def _replay(transcript: TranscriptWriter, checkpoint_id: str, *, after: int) -> str:
    replay = HistoryReplay()
    async for entry in transcript.client.entries(transcript.session_id, checkpoint_id=checkpoint_id, newest_first=True):
        if entry.position <= after or not replay.add_older(entry):
            break
    return replay.text
