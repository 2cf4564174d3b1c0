"""Converts a run to the Agent Trajectory Interchange Format (ATIF), version 1.8.

ATIF cannot mark a number as incomplete, so an incomplete count or cost appears only under `extra`.
"""

from collections.abc import Sequence
from typing import Any

from wakeline import RunExplanation
from wakeline._chat_messages import parsed, pieces_of, role_of, text_of
from wakeline.trajectory.v1 import run_pb2
from wakeline.trajectory.v1.feedback_pb2 import Feedback
from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.trajectory.v1.run_pb2 import Step
from wakeline.type.v1.usage_pb2 import Cost, Usage
from wakeline_cli.views import feedback, output
from wakeline_wording import figures

Json = dict[str, Any]

_SOURCES = {run_pb2.STEP_KIND_INSTRUCTIONS: "system", run_pb2.STEP_KIND_PROMPT: "user"}
_ROLES = {"system": "system", "developer": "system", "assistant": "agent", "user": "user"}


def document(explanation: RunExplanation, given: Sequence[Feedback]) -> Json:
    """Builds the ATIF document from an explanation whose texts were fetched in full."""
    run = explanation.run
    steps = [*_opening(explanation.first_messages), *_turns(explanation)]
    totals = _metrics(run.usage, run.cost)
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": run.session_id or run.run_id,
        "trajectory_id": run.run_id,
        "agent": _nonempty(
            name=run.agent_id or "unknown", version=run.agent_version or "unknown", model_name=run.model
        ),
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": {
            **{name if name == "extra" else f"total_{name}": value for name, value in totals.items()},
            "total_steps": len(steps),
        },
        "extra": {"outcome": figures.status(run), "run": output.to_dict(run), **feedback.document(given)},
    }


def _opening(messages: Sequence[Any]) -> list[Json]:
    """Converts the first model request to steps. Messages before its last one are context from earlier runs."""
    texts = [(_ROLES.get(role_of(message), "system"), text_of([message])) for message in messages]
    return [
        {"source": source, "message": text, **_nonempty(is_copied_context=source != "system" and number < len(texts))}
        for number, (source, text) in enumerate(texts, 1)
        if text
    ]


def _turns(explanation: RunExplanation) -> list[Json]:
    calls = {call.call_id: call for call in explanation.calls}
    firsts = {steps[0].step_id: steps for steps in explanation.model_calls}
    turns: list[Json] = []
    by_call: dict[str, Json] = {}
    for step in explanation.steps:
        if step.kind in _SOURCES:
            turns.append({**_step_metadata(step), "source": _SOURCES[step.kind], "message": step.input.text})
        elif step.step_id in firsts:
            turns.append(_model_call(firsts[step.step_id], calls.get(step.call_id)))
            by_call[step.call_id or step.step_id] = turns[-1]
        elif step.kind in (run_pb2.STEP_KIND_TOOL_CALL, run_pb2.STEP_KIND_RETRIEVAL):
            if step.call_id not in by_call and not (turns and turns[-1]["source"] == "agent"):
                turns.append({**_step_metadata(step), "source": "agent", "message": "", "llm_call_count": 0})
            _add_tool_call(by_call.get(step.call_id, turns[-1]), step)
    for call_id, turn in by_call.items():
        # Where no step shows the tools running, the reply still shows that they were asked for.
        reply = explanation.replies.get(call_id, ())
        asked = [piece for message in reply for piece in pieces_of(message) if piece.kind == "tool call"]
        if asked and "tool_calls" not in turn:
            turn["tool_calls"] = [_tool_call(f"{call_id}.{n}", each.name, each.text) for n, each in enumerate(asked)]
    return turns


def _model_call(steps: Sequence[Step], call: ModelCall | None) -> Json:
    texts = next((step.output.text for step in steps if step.output.text), "")
    metrics = _metrics(call.summary.usage, call.summary.cost) if call else None
    return {
        **_step_metadata(steps[0]),
        "source": "agent",
        "message": texts,
        **_nonempty(model_name=steps[0].name, metrics=metrics),
    }


def _add_tool_call(turn: Json, step: Step) -> None:
    turn.setdefault("tool_calls", []).append(_tool_call(step.step_id, step.name, step.input.text))
    notes = _nonempty(failed=step.failed, truncated=step.output.truncated)
    result = {"source_call_id": step.step_id, "content": step.output.text, **_nonempty(extra=notes)}
    turn.setdefault("observation", {"results": []})["results"].append(result)


def _tool_call(call_id: str, name: str, text: str) -> Json:
    arguments = parsed(text) if text else {}
    return {
        "tool_call_id": call_id,
        "function_name": name,
        "arguments": arguments if isinstance(arguments, dict) else {"input": text},
    }


def _step_metadata(step: Step) -> Json:
    notes = _nonempty(failed=step.failed, truncated=step.input.truncated or step.output.truncated)
    return {"timestamp": step.start_time.ToJsonString(), "extra": {"step_id": step.step_id, **notes}}


def _metrics(usage: Usage, cost: Cost) -> Json:
    counts = {"prompt_tokens": usage.input, "completion_tokens": usage.output, "cached_tokens": usage.cached}
    return {
        **{name: count.value for name, count in counts.items() if count.complete},
        **({"cost_usd": float(cost.amount)} if cost.complete else {}),
        "extra": {"usage": output.to_dict(usage), "cost": output.to_dict(cost)},
    }


def _nonempty(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}
