"""Decides which instructions a turn adds to its session, and which earlier ones they replace."""

from wakeline._entry_text_and_media import text_of
from wakeline.history.v1.entry_pb2 import Entry
from wakeline_chassis.database.transaction import Transaction
from wakeline_runtime.config.agents_schema import Profile
from wakeline_runtime.store.queries import executions, runs
from wakeline_runtime.transcript.entries import instructions_entry, is_runtime_instructions
from wakeline_runtime.turn.transcript_writer import TranscriptWriter

# Session history renders no more system entries than this from before its window.
_MAX_INSTRUCTIONS = 64


async def new_instructions(
    transcript: TranscriptWriter, profile: Profile, wanted: str, checkpoint_id: str
) -> Entry | None:
    """Returns the entry to append after a checkpoint, if any. It never replaces what the runtime did not write."""
    state, store = transcript.state, transcript.store
    is_required = state.has_task or bool(profile.instructions)
    if profile.is_acp and not is_required:
        # An outside agent has default instructions of its own.
        wanted = ""
    present = await store.retry_on_outage(lambda: instructions_in_force(transcript, checkpoint_id))
    ours = [entry for entry in present if is_runtime_instructions(entry)]
    if [text_of(entry) for entry in ours] == [wanted]:
        return None
    if not ours:
        is_missing = wanted not in map(text_of, present) if is_required else not present
        return instructions_entry(state.run, wanted) if wanted and is_missing else None
    # A profile without instructions continues under another profile's or a review's, but not under its own old ones.
    if is_required or await store.read(lambda tx: _came_from_profile(tx, ours[-1], state.execution.profile)):
        return instructions_entry(state.run, wanted, replaces=ours)
    return None


async def instructions_in_force(transcript: TranscriptWriter, checkpoint_id: str) -> list[Entry]:
    """Returns the system entries at a checkpoint that no later one replaces, oldest first."""
    if not checkpoint_id:
        return []
    listed = transcript.client.entries(
        transcript.session_id, checkpoint_id=checkpoint_id, system_only=True, newest_first=True, limit=_MAX_INSTRUCTIONS
    )
    found, replaced = [], set[int]()
    async for entry in listed:
        replaced.update(entry.replaced_positions)
        if entry.position not in replaced:
            found.append(entry)
    return found[::-1]


async def _came_from_profile(tx: Transaction, instructions: Entry, profile: str) -> bool:
    run = await runs.find(tx, run_id=instructions.turn_id)
    execution = await executions.find(tx, execution_id=run.execution_id) if run else None
    return execution is not None and execution.profile == profile and not execution.task_id
