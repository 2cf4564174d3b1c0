"""Builds an ACP agent's prompt: the turn's input, plus the instructions and history that the agent lacks."""

from typing import NamedTuple

from wakeline._entry_text_and_media import text_of
from wakeline.history.v1.entry_pb2 import ENTRY_KIND_SYSTEM, Entry, Part
from wakeline_runtime.agents.acp import history_replay
from wakeline_runtime.agents.acp.history_replay import HistoryReplay
from wakeline_runtime.transcript import entries
from wakeline_runtime.turn.instructions import instructions_in_force
from wakeline_runtime.turn.transcript_writer import TranscriptWriter


class TurnInput(NamedTuple):
    # The instructions that the turn added to the session, if any.
    instructions: list[Entry]
    prompt: Entry

    @property
    def replaces_instructions(self) -> bool:
        return any(entry.replaced_positions for entry in self.instructions)


async def read_input(transcript: TranscriptWriter) -> TurnInput:
    run = transcript.state.run
    prompt_id = entries.prompt_id(run)
    instructions: list[Entry] = []
    # Read one entry at a time, because the entries after the input may be large after failover.
    for position in range(run.first_position, run.head_position + 1):
        async for entry in transcript.client.entries(
            transcript.session_id, checkpoint_id=run.head_checkpoint_id, start_position=position, limit=1
        ):
            if entry.entry_id == prompt_id:
                return TurnInput(instructions, entry)
            if entry.turn_id == run.run_id and entry.kind == ENTRY_KIND_SYSTEM:
                instructions.append(entry)
    raise LookupError("The turn's input is not in its session.")


async def build_prompt(transcript: TranscriptWriter, given: TurnInput, *, remembers: bool) -> list[Part]:
    """Returns the prompt's parts. After failover the input is sent again, as the agent may not have saved it."""
    run, (instructions, prompt) = transcript.state.run, given
    repair = await _last_repair_request(transcript) if transcript.so_far.reminders else []
    if repair and remembers:
        return repair
    before, after = [], []
    if run.settled_position and not remembers:
        instructions = await instructions_in_force(transcript, prompt.checkpoint_id)
        if earlier := await _replay(transcript, run.settled_checkpoint_id, after=0):
            before.append(Part(text=f"{history_replay.EARLIER}\n{earlier}"))
    if run.model_calls:
        done = await _replay(transcript, run.head_checkpoint_id, after=prompt.position)
        after.append(Part(text=f"{history_replay.INTERRUPTED}\n{done}"))
    told = [Part(text=text) for entry in instructions if (text := text_of(entry))]
    return [*told, *before, *(prompt.parts or [Part(text=history_replay.GO_ON)]), *after, *repair]


async def _last_repair_request(transcript: TranscriptWriter) -> list[Part]:
    run = transcript.state.run
    async for entry in transcript.client.entries(
        transcript.session_id, checkpoint_id=run.head_checkpoint_id, newest_first=True
    ):
        if entry.turn_id == run.run_id and entries.is_reminder(entry):
            return [*entry.parts]
    raise LookupError("The turn's request for a repair is not in its session.")


async def _replay(transcript: TranscriptWriter, checkpoint_id: str, *, after: int) -> str:
    replay = HistoryReplay()
    async for entry in transcript.client.entries(transcript.session_id, checkpoint_id=checkpoint_id, newest_first=True):
        if entry.position <= after or not replay.add_older(entry):
            break
    return replay.text
