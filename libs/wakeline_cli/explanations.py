"""Calls `client.explain` for the commands, and turns what is missing into an error or a warning."""

from dataclasses import dataclass
from typing import Any, TypeVar

import wakeline
from wakeline import _explain, _sans_io
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL
from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.errors import CliError, ExitCode
from wakeline_wording import flagged_lines
from wakeline_wording.figures import plural

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ExplainedCall:
    """One model call of a run, with what it was sent and what it answered."""

    number: int
    out_of: int
    sent: wakeline.ModelInput
    reply: wakeline.ModelReply
    dropped_attributes: int


@dataclass(frozen=True, slots=True)
class TracedFinding:
    """A finding, with the number of the model call that made it, or zero, and its lines as that call saw them."""

    explained: wakeline.FindingExplanation
    call: int = 0
    seen: flagged_lines.Sighting | None = None


def run_plan(client: wakeline.Client, plan: _sans_io.Plan[Any, T]) -> T:
    """Runs one of the reads behind `client.explain`, which is given the records that a command already has."""
    return _sans_io.result(_explain.Stubs(client, None), _sans_io.emitting(plan))


def explain_run(client: wakeline.Client, run_id: str, **options: bool) -> wakeline.RunExplanation:
    """Explains a run. Fails if the publisher does, because the run would otherwise seem to have no review."""
    explanation = client.explain.run(run_id, **options)
    if error := explanation.unavailable.get("review"):
        raise error
    return explanation


def submitted_review(client: wakeline.Client, run_id: str) -> GetPublicationResponse:
    """Returns the review that a run submitted, or an empty one."""
    return explain_run(client, run_id, steps=False).review or GetPublicationResponse()


def explain_call(client: wakeline.Client, run_id: str, number: int) -> ExplainedCall:
    """Explains a run's Nth model call, counting from 1."""
    explanation = client.explain.steps(run_id)
    run, calls = explanation.run, explanation.model_calls
    if number > len(calls):
        has_subruns = run.model_calls > len(calls) and client.explain.costs(run_id).children
        others = f" of its own. Its child runs have the rest. See: {invocation()} why {run_id}" if has_subruns else "."
        raise _not_found(f"There is no call {number}: the run has {plural(len(calls), 'model call')}{others}")
    if run.erased:
        raise _not_found("The run's text was erased when its session was deleted.")
    steps = calls[number - 1]
    if all(step.withheld for step in steps):
        raise _not_found(f"Call {number} is withheld until a missing parent span shows whose it is.")

    sent = run_plan(client, _explain.input_of(run, steps, whole=True))
    if error := sent.unavailable.get("json"):
        terminal.warning(f"The runtime did not rebuild the request, so this is only what was recorded of it. {error}")
    if error := sent.unavailable.get("entries"):
        raise error
    if not sent.messages and sent.step.messages.entry_id:
        raise _not_found(f"The session {run.session_id} no longer has what this call was sent.")
    if not sent.messages:
        raise _not_found(f"Call {number} was recorded without its messages.")
    reply = run_plan(client, _explain.reply_of(run, steps, whole=True))
    return ExplainedCall(number, len(calls), sent, reply, sum(step.dropped_attributes for step in steps))


def trace_finding(client: wakeline.Client, run_id: str, key: str) -> TracedFinding:
    explained = client.explain.finding(run_id, key)
    if explained is None:
        raise _no_such_finding(run_id)
    if not (explained.step and explained.step.kind == STEP_KIND_MODEL_CALL):
        return TracedFinding(explained)
    calls = enumerate(client.explain.steps(explained.run_id).model_calls, 1)
    number = next((n for n, steps in calls if explained.step.step_id in (step.step_id for step in steps)), 0)
    sent = client.explain.input(explained.run_id, explained.step.step_id)
    for error in sent.unavailable.values():
        terminal.warning(f"Not all that the model was sent could be read. {error}")
    return TracedFinding(explained, number, flagged_lines.find(sent, explained))


def check_finding(client: wakeline.Client, run_id: str, key: str) -> None:
    """Fails unless the review that the run itself submitted has this finding."""
    if all(each.key != key for each in submitted_review(client, run_id).assessment.findings):
        raise _no_such_finding(run_id)


def _no_such_finding(run_id: str) -> CliError:
    return _not_found(f"The run's review has no finding with that key. See: {invocation()} why {run_id}")


def _not_found(message: str) -> CliError:
    return CliError(message, ExitCode.NOT_FOUND)
