"""What an agent was asked, did and concluded."""

import json
from typing import Any

from wakeline.trajectory.v1 import observation_pb2, run_pb2
from wakeline.trajectory.v1.observation_pb2 import FailureKind, ModelCall
from wakeline.trajectory.v1.run_pb2 import Step, StepText
from wakeline_cli.records import Story
from wakeline_cli.views import figures, page
from wakeline_cli.views import run as run_view

_BRIEF_CHARS = 100


def document(story: Story) -> dict[str, Any]:
    return {
        "run": page.as_json(story.run),
        "steps": [page.as_json(step) for step in story.steps],
        "calls": [page.as_json(call) for call in story.calls],
        "assessment": page.as_json(story.assessment) if story.assessment else None,
    }


def show(story: Story, *, full: bool) -> None:
    run_view.overview(story.run)
    page.heading("Asked")
    for step in story.steps:
        if step.kind == run_pb2.STEP_KIND_PROMPT or (full and step.kind == run_pb2.STEP_KIND_INSTRUCTIONS):
            page.line(_whole(step.input))

    page.heading("Did")
    calls = {call.call_id: call for call in story.calls}
    number, answer = 0, None
    for step in story.steps:
        if step.kind == run_pb2.STEP_KIND_MODEL_CALL:
            number, answer = number + 1, step.output
            page.line(f"{number}. {step.name or 'model'}: {_how_it_went(calls.get(step.call_id))}")
            if full and step.output.text:
                page.line(_whole(step.output), indent=5)
        elif step.kind == run_pb2.STEP_KIND_TOOL_CALL:
            answer = None
            _tool_call(step, full=full)

    _concluded(story, answer)
    run_view.cost(story.run)
    run_view.published(story.run)


def _concluded(story: Story, answer: StepText | None) -> None:
    page.heading("Concluded")
    if story.assessment:
        run_view.verdict(story.assessment)
        run_view.findings(story.assessment, story.run)
    elif not (answer and answer.text):
        page.line(f"Nothing. The run {'ended as' if story.run.termination else 'is'} {figures.outcome(story.run)}.")
    if answer and answer.text:
        page.line(f"\nIts last words: {_whole(answer)}" if story.assessment else _whole(answer))


def _tool_call(step: Step, *, full: bool) -> None:
    if full:
        page.line(f"{step.name} {_whole(step.input)}", indent=5, style="cyan")
        page.line(_whole(step.output), indent=7, style="dim")
        return
    page.line(f"{step.name} {_arguments(step.input.text)}", indent=5, style="cyan")
    if step.failed:
        page.line(f"failed: {_brief(step.output.text, 3 * _BRIEF_CHARS)}", indent=7, style="red")


def _how_it_went(call: ModelCall | None) -> str:
    events = call.events if call else []
    last = next((e for e in reversed(events) if e.kind == observation_pb2.CALL_EVENT_KIND_CALL_FINISHED), None)
    if last is None:
        return "usage unknown"
    attempts = f" after {last.attempt} attempts" if last.attempt > 1 else ""
    if last.failure_kind:
        status = f", HTTP {last.status_code}" if last.status_code else ""
        return f"failed{attempts} ({figures.word(FailureKind, last.failure_kind)}{status})"
    return f"{figures.tokens(last.usage.input)} tokens in, {figures.tokens(last.usage.output)} out{attempts}"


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
    return f"{text.text}… (see --full)" if text.truncated else text.text
