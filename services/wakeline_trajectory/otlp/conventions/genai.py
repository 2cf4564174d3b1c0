"""OpenTelemetry's own conventions for generative AI."""

from typing import Any

from wakeline.messages import parsed
from wakeline.trajectory.v1 import run_pb2
from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.convention import Convention

_KINDS = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "embeddings"), run_pb2.STEP_KIND_MODEL_CALL),
    **dict.fromkeys(("invoke_agent", "invoke_workflow"), run_pb2.STEP_KIND_AGENT),
    "execute_tool": run_pb2.STEP_KIND_TOOL_CALL,
    "retrieval": run_pb2.STEP_KIND_RETRIEVAL,
}
# Earlier versions of the conventions have an event for each message.
_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def _kind(span: Attributes) -> run_pb2.StepKind.ValueType | None:
    operation = span.word("gen_ai.operation.name")
    return _KINDS.get(operation, run_pb2.STEP_KIND_OTHER) if operation else None


def _sent(span: Attributes) -> list[Any]:
    instructions = span.messages("gen_ai.system_instructions")
    messages = span.messages("gen_ai.input.messages") or [
        {"role": _ROLES[name], **event} for name, event in span.events if name in _ROLES
    ]
    return [{"role": "system", "parts": instructions}, *messages] if instructions else messages


def _reply(span: Attributes) -> list[Any]:
    return span.messages("gen_ai.output.messages") or [
        {"role": "assistant", "content": parsed(event.get("message"))}
        for name, event in span.events
        if name == "gen_ai.choice"
    ]


def _usage(*names: str) -> list[str]:
    return [f"gen_ai.usage.{name}" for name in names]


CONVENTION = Convention(
    kind=_kind,
    facts={
        "input": _usage("input_tokens", "prompt_tokens"),
        "output": _usage("output_tokens", "completion_tokens"),
        "total": _usage("total_tokens"),
        "cached": _usage("cache_read.input_tokens", "cache_read_input_tokens"),
        "cache_write": _usage(
            "cache_write.input_tokens",
            "cache_creation.input_tokens",
            "cache_creation_input_tokens",
            "cache_write_input_tokens",
        ),
        "reasoning": _usage("reasoning.output_tokens", "reasoning_tokens"),
        "model": ["gen_ai.response.model", "gen_ai.request.model"],
        "backend": ["gen_ai.provider.name", "gen_ai.system"],
        "response_id": ["gen_ai.response.id"],
        "session_id": ["gen_ai.conversation.id", "session.id"],
        "owner": ["user.id"],
        "agent_id": ["gen_ai.agent.name", "gen_ai.agent.id"],
        "agent_version": ["gen_ai.agent.version"],
        "tool": ["gen_ai.tool.name"],
        "given": ["gen_ai.tool.call.arguments"],
        "returned": ["gen_ai.tool.call.result"],
    },
    sent=_sent,
    reply=_reply,
    embeddings={"gen_ai.operation.name": ["embeddings"]},
)
