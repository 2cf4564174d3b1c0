"""Calls `client.explain` for the commands, and turns what is missing into an error or a warning."""

from dataclasses import dataclass

import wakeline
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline_cli import imported_outcome, terminal
from wakeline_cli.errors import CliError, ExitCode
from wakeline_wording.figures import plural


@dataclass(frozen=True, slots=True)
class ExplainedCall:
    """One model call of a run, with what it was sent and what it answered."""

    number: int
    out_of: int
    sent: wakeline.ModelInput
    reply: wakeline.ModelReply
    dropped_attributes: int


def explain_run(client: wakeline.Client, run_id: str, **options: bool) -> wakeline.RunExplanation:
    """Explains a run. Fails if the publisher does, because the run would otherwise seem to have no review."""
    explanation = client.explain.run(run_id, **options)
    if error := explanation.unavailable.get("review"):
        raise error
    imported_outcome.restore(client, explanation)
    return explanation


def submitted_review(client: wakeline.Client, run_id: str) -> GetPublicationResponse:
    """Returns the review that a run submitted, or an empty one."""
    return explain_run(client, run_id, steps=False).review or GetPublicationResponse()


def explain_call(client: wakeline.Client, run_id: str, number: int) -> ExplainedCall:
    """Explains a run's Nth model call, counting from 1."""
    explanation = client.explain.steps(run_id)
    run, calls = explanation.run, explanation.model_calls
    if number > len(calls):
        raise _not_found(f"There is no call {number}: the run has {plural(len(calls), 'model call')}.")
    if run.erased:
        raise _not_found("The run's text was erased when its session was deleted.")
    steps = calls[number - 1]
    if all(step.withheld for step in steps):
        raise _not_found(f"Call {number} is withheld until a missing parent span shows whose it is.")

    sent = client.explain.input(run.run_id, steps[0].step_id)
    if error := sent.unavailable.get("json"):
        terminal.warning(f"The runtime did not rebuild the request, so this is only what was recorded of it. {error}")
    if error := sent.unavailable.get("entries"):
        raise error
    if not sent.messages and sent.step.messages.entry_id:
        raise _not_found(f"The session {run.session_id} no longer has what this call was sent.")
    if not sent.messages:
        raise _not_found(f"Call {number} was recorded without its messages.")
    reply = client.explain.reply(run.run_id, steps[0].step_id)
    return ExplainedCall(number, len(calls), sent, reply, sum(step.dropped_attributes for step in steps))


def _not_found(message: str) -> CliError:
    return CliError(message, ExitCode.NOT_FOUND)
