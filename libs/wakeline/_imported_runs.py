"""Carries to another platform what the publisher and the runtime know of a run, inside the run's own steps.

Those services have no way to take in another platform's records. So one extra step holds the run's review, receipts and
error, and each model call's `messages` hold its request.
"""

import hashlib
import json
import re
from contextlib import suppress

from google.protobuf import json_format

from wakeline._explanations import ModelInput, RunExplanation
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_OTHER, Run, Step, StepText

LABEL = "wakeline.imported"
OUTCOME_STEP_ID = "wakeline.outcome"

_REQUEST = re.compile(r'\[\{"digest":"([0-9a-f]{64})","request":(\{.*\})\}\]', re.DOTALL)


def is_imported(run: Run) -> bool:
    """Any writer can set the label, so it never counts for a run that this platform's services know of."""
    return LABEL in run.labels and not (run.task_id or run.execution_id or run.receipts)


def outcome_step(explanation: RunExplanation) -> Step:
    run = explanation.run
    outcome = {
        "run": json_format.MessageToDict(Run(execution_id=run.execution_id, receipts=run.receipts)),
        "review": json_format.MessageToDict(explanation.review) if explanation.review else None,
        "error": explanation.error,
    }
    return Step(
        step_id=OUTCOME_STEP_ID,
        kind=STEP_KIND_OTHER,
        name="outcome",
        start_time=run.end_time if run.HasField("end_time") else run.start_time,
        output=StepText(text=json.dumps(outcome, ensure_ascii=False, sort_keys=True)),
    )


def restore_outcome(explanation: RunExplanation, step_output: str) -> None:
    """Adds what the extra step holds to an explanation. Erasure empties that step, which then adds nothing."""
    with suppress(ValueError, KeyError, TypeError, RecursionError, json_format.ParseError):
        outcome = json.loads(step_output)
        original = json_format.ParseDict(outcome["run"], Run(), ignore_unknown_fields=True)
        explanation.run.MergeFrom(Run(execution_id=original.execution_id, receipts=original.receipts))
        if review := outcome["review"]:
            explanation.review = json_format.ParseDict(review, GetPublicationResponse(), ignore_unknown_fields=True)
        explanation.error = str(outcome["error"])


def request_as_messages(body: str, digest: str) -> str:
    """Wraps a request's JSON without parsing it, so that it still matches the digest of what was sent."""
    return f'[{{"digest":"{digest}","request":{body}}}]'


def restore_request(sent: ModelInput) -> None:
    """Unwraps the request, if that is what the recorded messages are, and checks it against its digest."""
    if wrapped := _REQUEST.fullmatch(sent.json):
        sent.digest, sent.json = wrapped.groups()
        sent.is_exact = hashlib.sha256(sent.json.encode()).hexdigest() == sent.digest
