"""Reads a turn's full prompt, answer or result. Events hold only the start of each."""

from collections.abc import Iterable

import wakeline
from wakeline.history.v1.entry_pb2 import ENTRY_KIND_TOOL_RESULT, ENTRY_KIND_USER, Entry
from wakeline.runtime.v1.service_pb2 import TURN_TEXT_ANSWER, TURN_TEXT_PROMPT, TURN_TEXT_RESULT, ReadTurnTextRequest
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED
from wakeline_chassis.database.database import Database
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.services import SESSION_HISTORY
from wakeline_runtime import errors
from wakeline_runtime.executions.peer_errors import call_peer
from wakeline_runtime.results.answer_format import json_text
from wakeline_runtime.store import turns
from wakeline_runtime.store.event_text import prompt_of
from wakeline_runtime.store.queries import executions, runs
from wakeline_runtime.store.records import Execution, Run
from wakeline_runtime.transcript.entries import assistant_text, prompt_id

# Read few entries at a time: a reply has only a few, and the entries before it may be large.
_ENTRIES_AT_ONCE = 4


async def read_turn_text(
    database: Database, client: wakeline.AsyncClient, caller: Caller, request: ReadTurnTextRequest
) -> str:
    wants_prompt = request.text == TURN_TEXT_PROMPT
    if request.text != TURN_TEXT_ANSWER and not request.run_id:
        raise InvalidArgument({"run_id": "is required for a prompt or a result"})
    async with database.transaction(caller) as tx:
        execution = await executions.get(tx, execution_id=request.execution_id)
        if execution.erased:
            raise errors.SessionNotFound
        run = await runs.find(tx, execution_id=execution.execution_id, run_id=request.run_id)
        if request.run_id and not run:
            raise errors.RunNotFound
        if run and wants_prompt and (message := await turns.message(tx, run)):
            return prompt_of(message)
        ended = [] if run else await turns.latest_ended(tx, execution)

    as_owner = client.acting_for(caller.tenant, execution.owner)
    if run is None:
        reading = _last_answer(as_owner, execution, ended)
    else:
        reading = _READERS[request.text](as_owner, execution, run)
    return await call_peer(SESSION_HISTORY, reading, errors.SessionNotFound)


async def _prompt(client: wakeline.AsyncClient, execution: Execution, run: Run) -> str:
    """Reads a turn's prompt from its session, at the run's checkpoint so that a later rewind does not hide it."""
    if not run.first_position:
        raise errors.PromptNotKept
    entry_id, checkpoint_id = prompt_id(run), run.head_checkpoint_id
    for position in range(run.first_position, run.head_position + 1, 2):
        # The instructions may come first.
        entries = client.entries(execution.session_id, checkpoint_id=checkpoint_id, start_position=position, limit=2)
        async for entry in entries:
            if entry.entry_id == entry_id:
                return prompt_of(entry)
    raise errors.PromptNotKept


async def _last_answer(client: wakeline.AsyncClient, execution: Execution, ended: Iterable[Run]) -> str:
    """Reads the execution's last answer in full, and skips later turns that wrote some text and then failed."""
    if not execution.last_answer:
        return ""
    for run in ended:
        if (answer := await _answer(client, execution, run)).startswith(execution.last_answer):
            return answer
    raise errors.RunNotFound


async def _answer(client: wakeline.AsyncClient, execution: Execution, run: Run) -> str:
    """Reads a turn's answer: the assistant's text after the last user message or tool result."""
    if not run.termination:
        return ""
    reply: list[Entry] = []
    for position in range(run.head_position, run.first_position, -_ENTRIES_AT_ONCE):
        async for entry in client.entries(
            execution.session_id,
            checkpoint_id=run.head_checkpoint_id,
            start_position=position,
            newest_first=True,
            limit=_ENTRIES_AT_ONCE,
        ):
            if entry.turn_id == run.run_id:
                if entry.kind in (ENTRY_KIND_TOOL_RESULT, ENTRY_KIND_USER):
                    return assistant_text(reversed(reply))
                reply.append(entry)
    return assistant_text(reversed(reply))


async def _result(client: wakeline.AsyncClient, execution: Execution, run: Run) -> str:
    has_result = run.result_schema and run.termination == TERMINATION_COMPLETED
    return json_text(await _answer(client, execution, run)) if has_result else ""


_READERS = {TURN_TEXT_PROMPT: _prompt, TURN_TEXT_ANSWER: _answer, TURN_TEXT_RESULT: _result}
