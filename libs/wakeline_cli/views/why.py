"""What an agent was asked, did and concluded."""

import json
from typing import Any

from wakeline._call_usage import terminal_event
from wakeline.messages import as_text, pieces_of, role_of
from wakeline.trajectory.v1 import run_pb2
from wakeline.trajectory.v1.observation_pb2 import FailureKind, ModelCall
from wakeline.trajectory.v1.run_pb2 import Step, StepText
from wakeline_cli.story import ModelRequest, Sent, Story, is_notice, model_calls
from wakeline_cli.views import output
from wakeline_cli.views import run as run_view
from wakeline_wording import figures

_BRIEF_CHARS = 100
_SHOWN_APART = ("system", "instructions", "messages", "input", "tools")


def document(story: Story) -> dict[str, Any]:
    return {
        "run": output.to_dict(story.run),
        "steps": [output.to_dict(step) for step in story.steps],
        "calls": [output.to_dict(call) for call in story.calls],
        "assessment": output.to_dict(story.assessment) if story.assessment else None,
    }


def show(story: Story, *, full: bool) -> None:
    run_view.overview(story.run)
    output.heading("Asked")
    if story.question:
        output.line(story.question)
    for step in story.steps:
        if step.kind == run_pb2.STEP_KIND_PROMPT or (full and step.kind == run_pb2.STEP_KIND_INSTRUCTIONS):
            output.line(_whole(step.input))

    output.heading("Did")
    calls = {call.call_id: call for call in story.calls}
    firsts = {same[0].step_id: (number, same) for number, same in enumerate(model_calls(story.run, story.steps), 1)}
    answer = None
    for step in story.steps:
        if step.step_id in firsts:
            number, same = firsts[step.step_id]
            answer = next((each.output for each in same if each.output.text), None)
            output.line(f"{number}. {step.name or 'model'}: {_how_it_went(calls.get(step.call_id))}")
            if full and answer:
                output.line(_whole(answer), indent=5)
        elif step.kind == run_pb2.STEP_KIND_TOOL_CALL:
            answer = None
            _tool_call(step, full=full)
        elif is_notice(story.run, step):
            output.line(f"Wakeline, {step.name}: {_whole(step.output)}", indent=5, style="yellow")

    _concluded(story, answer)
    run_view.cost(story.run)
    run_view.published(story.run)


def sent(call: Sent) -> None:
    output.line(f"Call {call.number} of {call.out_of}, to {call.step.name or 'the model'}", indent=0, style="bold")
    if call.request:
        _request(call.request)
    if call.dropped_attributes:
        output.line(
            f"The sender's SDK dropped {figures.plural(call.dropped_attributes, 'attribute')}: messages may be lost."
        )
    if call.step.messages.cut_by_writer and not (call.step.messages.entry_id or call.request):
        output.line("Only the beginning of the messages was recorded.")
    for heading, messages in (("Sent", call.messages), ("Answered", call.reply)):
        if messages:
            output.heading(heading)
        for message in messages:
            output.line(f"[{_brief(role_of(message), _BRIEF_CHARS)}]", style="cyan")
            for piece in pieces_of(message):
                label = "" if piece.kind in ("text", "other") else f"{piece.kind} {piece.name}".rstrip() + ": "
                output.line(label + piece.text, indent=4)


def sent_document(call: Sent) -> dict[str, Any]:
    request = call.request
    rebuilt = {"body": request.body, "digest": request.digest, "exact": request.is_exact} if request else {}
    return {"step": output.to_dict(call.step), "messages": call.messages, "reply": call.reply, **rebuilt}


def _request(request: ModelRequest) -> None:
    if request.is_exact:
        output.line(f"Rebuilt exactly: it matches the digest of what was sent, {request.digest[:16]}.", style="green")
    else:
        output.line("Rebuilt, but it does not match the digest of what was sent. It may differ.", style="bold yellow")
    tools = [tool.get("function", tool).get("name", "") for tool in request.body.get("tools", ())]
    settings = {key: value for key, value in request.body.items() if key not in _SHOWN_APART}
    output.labelled("Tools", ", ".join(tools) or "none")
    output.labelled("Settings", " ".join(f"{key}={as_text(value)}" for key, value in settings.items()))


def _concluded(story: Story, answer: StepText | None) -> None:
    output.heading("Concluded")
    if story.assessment:
        run_view.verdict(story.assessment)
        run_view.findings(story.assessment, story.run)
    elif not (answer and answer.text):
        output.line(f"Nothing. The run {'ended as' if story.run.termination else 'is'} {figures.status(story.run)}.")
    if story.failure:
        output.line(story.failure, style="red")
    if answer and answer.text:
        output.line(f"\nIts last words: {_whole(answer)}" if story.assessment else _whole(answer))


def _tool_call(step: Step, *, full: bool) -> None:
    if full:
        output.line(f"{step.name} {_whole(step.input)}", indent=5, style="cyan")
        output.line(_whole(step.output), indent=7, style="dim")
        return
    output.line(f"{step.name} {_arguments(step.input.text)}", indent=5, style="cyan")
    if step.failed:
        output.line(f"failed: {_brief(step.output.text, 3 * _BRIEF_CHARS)}", indent=7, style="red")


def _how_it_went(call: ModelCall | None) -> str:
    if call is None or (last := terminal_event(call)) is None:
        return "usage unknown"
    made, usage = call.summary.provider_attempts, call.summary.usage
    attempts = f" after {made} attempts" if made > 1 else ""
    if last.failure_kind:
        status = f", HTTP {last.status_code}" if last.status_code else ""
        return f"failed{attempts} ({figures.enum_label(FailureKind, last.failure_kind)}{status})"
    return f"{figures.tokens(usage.input)} tokens in, {figures.tokens(usage.output)} out{attempts}"


def _arguments(text: str) -> str:
    """Plain values as `name=value`, in full, because a path is what was read. Structures are left out."""
    try:
        named = json.loads(text).items()
    except (ValueError, AttributeError, RecursionError):
        return _brief(text, _BRIEF_CHARS)
    return " ".join(
        f"{name}={'…' if isinstance(value, dict | list) else _brief(str(value), 1024)}" for name, value in named
    )


def _brief(text: str, limit: int) -> str:
    one_line = " ".join(text.split())
    return one_line if len(one_line) <= limit else f"{one_line[:limit]}…"


def _whole(text: StepText) -> str:
    if text.cut_by_writer and not text.entry_id and text.size_bytes == len(text.text.encode()):
        return f"{text.text}… (the rest was not recorded)"
    return f"{text.text}… (see --full)" if text.truncated else text.text
