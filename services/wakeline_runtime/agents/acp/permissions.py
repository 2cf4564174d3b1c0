"""Answers an ACP agent's permission requests, from the profile's rules or by waiting for a person."""

import uuid
from collections.abc import Collection

from wakeline.runtime.v1 import execution_pb2 as pb
from wakeline.runtime.v1.execution_pb2 import ExecutionEvent, PermissionAnswer
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.stream_wakeups import ChangeNotifier
from wakeline_runtime.agents.acp.recorder import MAX_CALLS, Recorder
from wakeline_runtime.agents.acp.update_types import PermissionRequest, output_limit_exceeded
from wakeline_runtime.executions.permissions import cancel_waiting
from wakeline_runtime.store import event_log
from wakeline_runtime.store.queries import executions, permissions
from wakeline_runtime.store.records import Permission
from wakeline_runtime.turn.context import TurnContext
from wakeline_runtime.turn.store import TurnStore

_IS_ALLOWED = {pb.PERMISSION_ANSWER_ALLOWED: True, pb.PERMISSION_ANSWER_REJECTED: False}


class PermissionHandler:
    def __init__(
        self, turn: TurnContext, recorder: Recorder, new_commands: ChangeNotifier, proxied_tools: Collection[str]
    ) -> None:
        self._turn = turn
        self._store = turn.store
        self._recorder = recorder
        self._new_commands = new_commands
        self._proxied_tools = proxied_tools
        self._count = 0

    async def decide(self, request: PermissionRequest) -> bool | None:
        """Returns whether the agent may make the tool call, or None if the turn was interrupted first."""
        self._count += 1
        if self._count > MAX_CALLS:
            raise output_limit_exceeded(f"{MAX_CALLS} requests for permission in one turn")
        call = await self._recorder.record_permission_request(request.call)
        kind, permission_id = call.kind or "other", uuid.uuid4().hex
        # The runtime's own tools need no permission, because the MCP mode is enforced when they are called.
        rule = (
            "allow" if call.proxied_tool in self._proxied_tools else self._turn.profile.permissions.get(kind, "reject")
        )
        if self._turn.interrupted.is_set():
            answer = pb.PERMISSION_ANSWER_CANCELLED
        elif rule == "reject" or not request.can_allow:
            answer = pb.PERMISSION_ANSWER_REJECTED
        else:
            answer = pb.PERMISSION_ANSWER_ALLOWED if rule == "allow" else pb.PERMISSION_ANSWER_UNSPECIFIED
        requested = pb.PermissionRequested(
            permission_id=permission_id, kind=kind, title=call.title or "", arguments=call.arguments, waits=not answer
        )
        self._store.state.add_event(ExecutionEvent(permission_requested=requested))
        if not answer:
            return _IS_ALLOWED.get(await self._wait_for_answer(permission_id))
        answered = pb.PermissionAnswered(permission_id=permission_id, answer=answer)
        self._store.state.add_event(ExecutionEvent(permission_answered=answered))
        # Commit before answering, so that every permission that is granted is on record.
        await self._store.commit()
        return _IS_ALLOWED.get(answer)

    async def _wait_for_answer(self, permission_id: str) -> PermissionAnswer.ValueType:
        """Stores a permission request and waits for its answer. Whoever answers it emits the event, exactly once."""
        store, execution_id = self._store, self._store.state.execution.execution_id
        waiting = Permission(execution_id, permission_id, store.state.run.run_id)

        async def read(tx: Transaction) -> tuple[int, Permission]:
            commands = (await executions.get(tx, execution_id=execution_id)).commands
            return commands, await permissions.get(tx, execution_id=execution_id, permission_id=permission_id)

        store.add_write(lambda tx: permissions.insert_new(tx, waiting))
        await store.commit()
        with self._new_commands.subscribe(store.lease.tenant, execution_id) as subscription:
            while True:
                if self._turn.interrupted.is_set():
                    await withdraw_requests(store)
                subscription.revision, permission = await store.read(read)
                if permission.answer:
                    return permission.answer
                if not self._turn.interrupted.is_set():
                    await subscription.wakeup.wait()

    def wake(self) -> None:
        """Wakes the waits for a person's answer, so that they notice that the turn was interrupted."""
        self._new_commands.announce(self._store.lease.tenant, self._store.state.execution.execution_id)


async def withdraw_requests(store: TurnStore) -> None:
    """Answers every permission request that is still waiting with `cancelled`."""

    async def write(tx: Transaction) -> None:
        execution = await executions.get(tx, execution_id=store.state.execution.execution_id, lock=True)
        await event_log.add(tx, execution, await cancel_waiting(tx, execution))

    store.add_write(write)
    await store.commit()
