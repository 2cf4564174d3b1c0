"""Carries a run's review, receipts and error to another platform, as one extra step of the run.

The publisher and the runtime keep those, and have no way to take in another platform's.
"""

import json
from contextlib import suppress

from google.protobuf import json_format

import wakeline
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_OTHER, Run, Step, StepText
from wakeline.trajectory.v1.service_pb2 import STEP_PART_OUTPUT, ReadStepRequest

LABEL = "wakeline.imported"

_STEP_ID = "wakeline.outcome"


def as_step(explanation: wakeline.RunExplanation) -> Step:
    run = explanation.run
    outcome = {
        "run": json_format.MessageToDict(Run(execution_id=run.execution_id, receipts=run.receipts)),
        "review": json_format.MessageToDict(explanation.review) if explanation.review else None,
        "error": explanation.error,
    }
    return Step(
        step_id=_STEP_ID,
        kind=STEP_KIND_OTHER,
        name="outcome",
        start_time=run.end_time if run.HasField("end_time") else run.start_time,
        output=StepText(text=json.dumps(outcome, ensure_ascii=False, sort_keys=True)),
    )


def restore(client: wakeline.Client, explanation: wakeline.RunExplanation) -> None:
    """Replaces an imported run's extra step with what it holds. Any other run is left as it is."""
    run = explanation.run
    if LABEL not in run.labels:
        return
    request = ReadStepRequest(run_id=run.run_id, step_id=_STEP_ID, part=STEP_PART_OUTPUT)
    # Any writer can set the label, and erasure empties the step.
    with suppress(wakeline.NotFound, ValueError, KeyError, TypeError, RecursionError, json_format.ParseError):
        outcome = json.loads(b"".join(chunk.data for chunk in client.trajectory.ReadStep(request)))
        original = json_format.ParseDict(outcome["run"], Run(), ignore_unknown_fields=True)
        run.MergeFrom(Run(execution_id=original.execution_id, receipts=original.receipts))
        if review := outcome["review"]:
            explanation.review = json_format.ParseDict(review, GetPublicationResponse(), ignore_unknown_fields=True)
        explanation.error = str(outcome["error"])
    explanation.steps = [step for step in explanation.steps if step.step_id != _STEP_ID]
