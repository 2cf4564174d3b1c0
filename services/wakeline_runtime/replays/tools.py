"""The tools of a replay's turn, which have no side effects.

Every call of the workspace or of a configured MCP server passes through `ReplayTools.call`, also from a child run.
"""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from wakeline._ids_and_utf8 import cut
from wakeline.runtime.v1.replay_pb2 import DIVERGENCE_KIND_RAN_LIVE, DIVERGENCE_KIND_REFUSED, Divergence
from wakeline_chassis.database.transaction import Transaction
from wakeline_runtime import prompts
from wakeline_runtime.replays.recorded_calls import CallMatcher, RecordedCall, inferred_specs
from wakeline_runtime.store import replays
from wakeline_runtime.store.queries import executions
from wakeline_runtime.store.records import Execution
from wakeline_runtime.store.replay_records import MAX_DESCRIBED_DIVERGENCES, MAX_DIVERGENCE_BYTES, ReplayCall
from wakeline_runtime.tools.interface import ToolResult, ToolServer, ToolSpec
from wakeline_runtime.tools.toolbox import RECORD, Toolbox, exposed_name
from wakeline_runtime.transcript.call_ids import entry_id_of

# Runs an idempotent action in a transaction under the turn's lease.
Transact = Callable[[Callable[[Transaction], Awaitable[None]]], Awaitable[None]]

_REFUSED = ToolResult(prompts.NOT_RUN_IN_REPLAY, failed=True)


class ReplayTools:
    """Answers a turn's tool calls from its source's record, and stores how it answered each."""

    def __init__(
        self,
        execution: Execution,
        recorded: Sequence[RecordedCall],
        earlier: Sequence[ReplayCall],
        transact: Transact,
        *,
        is_foreign: bool,
    ) -> None:
        """`earlier` are the calls from before a failover. A foreign record is one that the runtime did not make."""
        self._execution = execution
        self._recorded = recorded
        self._transact = transact
        self._is_foreign = is_foreign
        self._matcher = CallMatcher(
            recorded, (call.recorded_index for call in earlier if call.recorded_index is not None)
        )
        self._earlier = {call.call_id: call for call in earlier}
        self._last_number = earlier[-1].number if earlier else 0
        self._divergences = sum(call.recorded_index is None for call in earlier)

    def guard(self, servers: Mapping[str, ToolServer]) -> dict[str, ToolServer]:
        return {name: _GuardedServer(self, name, server) for name, server in servers.items()}

    def with_recorded_tools(self, toolbox: Toolbox) -> Toolbox:
        """Also offers a foreign record's tools, which no profile is likely to have. Only the record answers them."""
        if not self._is_foreign:
            return toolbox
        stand_ins = self.guard({RECORD: _StandIns(inferred_specs(self._recorded), toolbox)})
        return toolbox.with_servers({**toolbox.servers, **stand_ins}, also_allowed={RECORD: "*"})

    async def call(self, server: str, spec: ToolSpec, arguments: Mapping[str, Any], call_id: str) -> ToolResult | None:
        """Returns the recorded result or a refusal, or None if the call is to be run."""
        if (call := self._earlier.pop(call_id, None)) is None:
            call = self._match(server, spec, arguments, call_id)
            await self._transact(lambda tx: self._save(tx, call))
        if call.recorded_index is not None:
            return self._recorded[call.recorded_index].result
        return None if spec.is_read_only else _REFUSED

    def _match(self, server: str, spec: ToolSpec, arguments: Mapping[str, Any], call_id: str) -> ReplayCall:
        """Never waits, so that concurrent calls take their results in the order in which the model made them."""
        self._last_number += 1
        call, name = (
            ReplayCall(self._execution.execution_id, self._last_number, call_id),
            exposed_name(server, spec.name),
        )
        # Another framework knows an MCP server's tool without the runtime's prefix.
        for tool in (name, spec.name) if self._is_foreign else (name,):
            if (index := self._matcher.take(tool, arguments, spec.parameters)) is not None:
                return replace(call, recorded_index=index)
        self._divergences += 1
        if self._divergences > MAX_DESCRIBED_DIVERGENCES:
            return call
        whole = json.dumps(arguments, ensure_ascii=False)
        kept = cut(whole, MAX_DIVERGENCE_BYTES)
        divergence = Divergence(
            kind=DIVERGENCE_KIND_RAN_LIVE if spec.is_read_only else DIVERGENCE_KIND_REFUSED,
            tool=name,
            arguments=kept,
            arguments_truncated=len(kept) < len(whole),
            entry_id=entry_id_of(call_id),
        )
        return replace(call, divergence=divergence)

    async def _save(self, tx: Transaction, call: ReplayCall) -> None:
        execution = await executions.find(tx, execution_id=call.execution_id, lock=True)
        if execution and not execution.erased:
            await replays.add_call(tx, execution, call)


@dataclass(frozen=True, slots=True)
class _GuardedServer:
    tools: ReplayTools
    name: str
    server: ToolServer
    _specs: dict[str, ToolSpec] = field(default_factory=dict)

    async def specs(self) -> Sequence[ToolSpec]:
        specs = await self.server.specs()
        self._specs.update({spec.name: spec for spec in specs})
        # No call has an effect, so any may be repeated after a crash.
        return [replace(spec, is_idempotent=True) for spec in specs]

    async def call(self, name: str, arguments: Mapping[str, Any], call_id: str = "") -> ToolResult:
        answer = await self.tools.call(self.name, self._specs[name], arguments, call_id)
        return await self.server.call(name, arguments, call_id) if answer is None else answer


@dataclass(frozen=True, slots=True)
class _StandIns:
    """The recorded tools that the profile does not offer under the same name."""

    recorded: Sequence[ToolSpec]
    profile_tools: Toolbox

    async def specs(self) -> Sequence[ToolSpec]:
        offered = {
            name for spec in await self.profile_tools.specs() for name in (spec.name, spec.name.partition("__")[2])
        }
        return [spec for spec in self.recorded if spec.name not in offered]

    async def call(self, name: str, arguments: Mapping[str, Any], call_id: str = "") -> ToolResult:
        return _REFUSED
