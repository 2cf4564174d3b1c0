"""Converts stored executions and configured profiles to response messages."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from wakeline.runtime.v1 import execution_pb2 as pb
from wakeline.runtime.v1.service_pb2 import RunResponse
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_runtime.config.agents_schema import Agents, Profile
from wakeline_runtime.store.event_text import fills_limit
from wakeline_runtime.store.records import Execution


def url(public_url: str, item_id: str, section: str = "executions") -> str:
    return f"{public_url.rstrip('/')}/{section}/{quote(item_id, safe='')}" if public_url else ""


def execution(stored: Execution, run_ids: Sequence[str], public_url: str) -> pb.Execution:
    settings, is_truncated = stored.settings, stored.last_answer_truncated
    return pb.Execution(
        execution_id=stored.execution_id,
        owner=stored.owner,
        session_id=stored.session_id,
        task_id=stored.task_id,
        profile=stored.profile,
        status=stored.status,
        create_time=timestamp(stored.create_time),
        start_time=timestamp(stored.start_time),
        end_time=timestamp(stored.end_time),
        error=stored.error,
        run_ids=run_ids,
        run_count=stored.turns,
        last_answer=stored.last_answer,
        last_answer_truncated=fills_limit(stored.last_answer) if is_truncated is None else is_truncated,
        workspace=settings.workspace if settings.HasField("workspace") else None,
        executor=settings.executor,
        mcp_mode=stored.mcp_mode,
        exit_code=stored.exit_code,
        acp_session_id=stored.acp_session_id,
        metadata=settings.metadata,
        parent_run_id=settings.parent_run_id,
        url=url(public_url, stored.execution_id),
        last_sequence=stored.last_sequence,
        stopping=bool(stored.stop and not stored.end_time),
        replay_id=stored.replay_id,
        source_run_id=stored.source_run_id,
    )


def in_pieces(whole: RunResponse, size: int) -> Iterator[RunResponse]:
    """Splits a response's texts into pieces of `size` characters. The last piece keeps the other fields."""
    # The result is a part of the answer, so it is never the longer of the two.
    answer, result = whole.answer, whole.result
    *earlier, last = range(0, max(len(answer), 1), size)
    ids = {name: getattr(whole, name) for name in ("execution_id", "session_id", "run_id")}
    for start in earlier:
        yield RunResponse(**ids, answer=answer[start : start + size], result=result[start : start + size])
    whole.answer, whole.result = answer[last:], result[last:]
    yield whole


def profile(name: str, configured: Profile, agents: Agents) -> pb.Profile:
    return pb.Profile(
        name=name,
        version=configured.version,
        tier=configured.tier,
        provider=configured.provider or "",
        model=configured.model or "",
        simulated=bool(configured.provider and agents.providers[configured.provider].simulated),
        kind=pb.AGENT_KIND_ACP if configured.is_acp else pb.AGENT_KIND_BUILT_IN,
        mcp_modes=[
            pb.McpMode(name=mode, tools=[f"{server}/{tool}" for server, tools in servers.items() for tool in tools])
            for mode, servers in configured.modes.items()
        ],
        executors=configured.executors,
        models=map(str, configured.models),
        efforts=configured.efforts,
    )
