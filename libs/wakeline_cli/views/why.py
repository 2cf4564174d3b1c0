"""Prints the output of `wakeline why`: what a run was asked, did and concluded, or one of its model calls."""

import json
import shlex
from typing import Any

from wakeline import ModelInput, RunExplanation
from wakeline._call_usage import terminal_event
from wakeline._chat_messages import as_text, pieces_of, role_of
from wakeline.trajectory.v1 import run_pb2
from wakeline.trajectory.v1.observation_pb2 import FailureKind, ModelCall
from wakeline.trajectory.v1.run_pb2 import Step, StepText
from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.explanations import ExplainedCall, TracedFinding
from wakeline_cli.views import output
from wakeline_cli.views import run as run_view
from wakeline_wording import figures

_BRIEF_CHARS = 100
_NOT_SETTINGS = ("system", "instructions", "messages", "input", "tools")


def run_document(explanation: RunExplanation) -> dict[str, Any]:
    return {
        "run": output.to_dict(explanation.run),
        "steps": [output.to_dict(step) for step in explanation.steps],
        "calls": [output.to_dict(call) for call in explanation.calls],
        "assessment": output.to_dict(explanation.review.assessment) if explanation.review else None,
        "children": [output.to_dict(child) for child in explanation.children],
        "total": output.to_dict(explanation.total) if explanation.total else None,
        "withheld": output.to_dict(explanation.review)["withheld"] if explanation.review else {},
        "outcomes": output.to_dict(explanation.review)["outcomes"] if explanation.review else {},
    }


def show_run(explanation: RunExplanation, *, full: bool) -> None:
    run_view.overview(explanation.run)
    output.heading("Asked")
    if explanation.question:
        output.line(explanation.question)
    for step in explanation.steps:
        if step.kind == run_pb2.STEP_KIND_PROMPT or (full and step.kind == run_pb2.STEP_KIND_INSTRUCTIONS):
            output.line(_text_with_cut_note(step.input))

    output.heading("Did")
    calls = {call.call_id: call for call in explanation.calls}
    firsts = {steps[0].step_id: (number, steps) for number, steps in enumerate(explanation.model_calls, 1)}
    notice_ids = {step.step_id for step in explanation.notices}
    answer = None
    for step in explanation.steps:
        if step.step_id in firsts:
            number, steps = firsts[step.step_id]
            answer = next((each.output for each in steps if each.output.text), None)
            output.line(f"{number}. {step.name or 'model'}: {_call_outcome(calls.get(step.call_id))}")
            if full and answer:
                output.line(_text_with_cut_note(answer), indent=5)
        elif step.kind == run_pb2.STEP_KIND_TOOL_CALL:
            answer = None
            _show_tool_call(step, full=full)
        elif step.kind == run_pb2.STEP_KIND_RETRIEVAL:
            _show_retrieval(step, full=full)
        elif step.step_id in notice_ids:
            output.line(f"Wakeline, {step.name}: {_text_with_cut_note(step.output)}", indent=5, style="yellow")

    _show_children(explanation)
    _show_conclusion(explanation, answer)
    run_view.cost(explanation.run_with_children, has_children=bool(explanation.total))
    run_view.published(explanation.run)


def show_finding(traced: TracedFinding) -> None:
    explained, seen = traced.explained, traced.seen
    run_view.finding(explained.finding, run_view.outcome(explained.finding, explained.review))
    if not traced.call:
        output.heading("The model call that made it was not recorded")
        return
    output.heading(f"Made by call {traced.call} of run {explained.run_id}")
    if seen is None:
        output.line("Its lines were not found in the record of what the model was sent.")
    else:
        output.line(f"The model saw these lines in {seen.source}:")
        for line in seen.lines:
            mark, style = (">", "bold yellow") if line.is_flagged else (" ", "dim")
            terminal.stdout.print((f"  {mark} {line.text}", style))
    output.line("All that it was sent", style="dim")
    output.line(f"{invocation()} why {shlex.quote(explained.run_id)} --call {traced.call}", indent=4)


def finding_document(traced: TracedFinding) -> dict[str, Any]:
    return {
        "finding": output.to_dict(traced.explained.finding),
        "outcome": output.to_dict(traced.explained.review)["outcomes"].get(traced.explained.finding.key),
        "run_id": traced.explained.run_id,
        "call": traced.call or None,
        "lines": [{"text": text, "flagged": flagged} for text, flagged in traced.seen.lines] if traced.seen else [],
    }


def show_call(call: ExplainedCall) -> None:
    sent = call.sent
    output.line(f"Call {call.number} of {call.out_of}, to {sent.step.name or 'the model'}", indent=0, style="bold")
    if sent.digest:
        _show_request(sent)
    if call.dropped_attributes:
        output.line(
            f"The sender's SDK dropped {figures.plural(call.dropped_attributes, 'attribute')}: messages may be lost."
        )
    if sent.step.messages.cut_by_writer and not (sent.step.messages.entry_id or sent.digest):
        output.line("Only the beginning of the messages was recorded.")
    for heading, messages in (("Sent", sent.messages), ("Answered", call.reply.messages)):
        if messages:
            output.heading(heading)
        for message in messages:
            output.line(f"[{_brief(role_of(message), _BRIEF_CHARS)}]", style="cyan")
            for piece in pieces_of(message):
                label = "" if piece.kind in ("text", "other") else f"{piece.kind} {piece.name}".rstrip() + ": "
                output.line(label + piece.text, indent=4)


def call_document(call: ExplainedCall) -> dict[str, Any]:
    sent = call.sent
    rebuilt = {"body": sent.body, "digest": sent.digest, "exact": sent.is_exact} if sent.digest else {}
    return {"step": output.to_dict(sent.step), "messages": sent.messages, "reply": call.reply.messages, **rebuilt}


def _show_request(request: ModelInput) -> None:
    if request.is_exact:
        output.line(f"Rebuilt exactly: it matches the digest of what was sent, {request.digest[:16]}.", style="green")
    else:
        output.line("Rebuilt, but it does not match the digest of what was sent. It may differ.", style="bold yellow")
    tools = [tool.get("function", tool).get("name", "") for tool in request.body.get("tools", ())]
    settings = {key: value for key, value in request.body.items() if key not in _NOT_SETTINGS}
    output.labelled("Tools", ", ".join(tools) or "none")
    output.labelled("Settings", " ".join(f"{key}={as_text(value)}" for key, value in settings.items()))


def _show_conclusion(explanation: RunExplanation, answer: StepText | None) -> None:
    run = explanation.run
    output.heading("Concluded")
    if explanation.review:
        run_view.stored_review(explanation.review)
    elif not (answer and answer.text):
        output.line(f"Nothing. The run {'ended as' if run.termination else 'is'} {figures.status(run)}.")
    if explanation.error:
        output.line(explanation.error, style="red")
    if answer and answer.text:
        output.line(("\nIts last words: " if explanation.review else "") + _text_with_cut_note(answer))


def _show_children(explanation: RunExplanation) -> None:
    if explanation.children:
        output.heading("Child runs")
    for child in explanation.children:
        calls = figures.plural(child.model_calls, "model call")
        output.line(f"{child.run_id}  {figures.status(child)}, {calls}, {figures.money(child.cost)}")


def _show_retrieval(step: Step, *, full: bool) -> None:
    output.line(f"Retrieved: {step.name}", indent=5, style="cyan")
    if full:
        output.line(_text_with_cut_note(step.output), indent=7, style="dim")


def _show_tool_call(step: Step, *, full: bool) -> None:
    if full:
        output.line(f"{step.name} {_text_with_cut_note(step.input)}", indent=5, style="cyan")
        output.line(_text_with_cut_note(step.output), indent=7, style="dim")
        return
    output.line(f"{step.name} {_arguments(step.input.text)}", indent=5, style="cyan")
    if step.failed:
        output.line(f"failed: {_brief(step.output.text, 3 * _BRIEF_CHARS)}", indent=7, style="red")


def _call_outcome(call: ModelCall | None) -> str:
    if call is None or (last := terminal_event(call)) is None:
        return "usage unknown"
    made, usage = call.summary.provider_attempts, call.summary.usage
    attempts = f" after {made} attempts" if made > 1 else ""
    if last.failure_kind:
        status = f", HTTP {last.status_code}" if last.status_code else ""
        return f"failed{attempts} ({figures.enum_label(FailureKind, last.failure_kind)}{status})"
    return f"{figures.tokens(usage.input)} tokens in, {figures.tokens(usage.output)} out{attempts}"


def _arguments(text: str) -> str:
    """Formats a tool call's arguments as `name=value`. Paths must stay readable, so only lists and objects are cut."""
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


def _text_with_cut_note(text: StepText) -> str:
    if text.cut_by_writer and not text.entry_id and text.size_bytes == len(text.text.encode()):
        return f"{text.text}… (the rest was not recorded)"
    return f"{text.text}… (see --full)" if text.truncated else text.text
