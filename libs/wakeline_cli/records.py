"""Gathers what the services know of a run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import wakeline
from wakeline.publisher.v1.assessment_pb2 import Assessment
from wakeline.publisher.v1.service_pb2 import GetPublicationRequest
from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.trajectory.v1.run_pb2 import Run, Step
from wakeline.trajectory.v1.service_pb2 import GetRunRequest, ListObservationsRequest, ListStepsRequest
from wakeline.type.v1.receipt_pb2 import PUBLICATION_KIND_ASSESSMENT
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.invocation import invocation
from wakeline_cli.terminal import printable


@dataclass(frozen=True, slots=True)
class Story:
    run: Run
    steps: Sequence[Step]
    calls: Sequence[ModelCall]
    assessment: Assessment | None


def story_of(client: wakeline.Client, run_id: str, *, full: bool) -> Story:
    """With `full`, the texts that a step holds only the beginning of are fetched from its session."""
    run = get_run(client, run_id)
    steps = [
        step for page in _pages(client.trajectory.ListSteps, ListStepsRequest(run_id=run_id)) for step in page.steps
    ]
    observed = _pages(client.trajectory.ListObservations, ListObservationsRequest(run_id=run_id))
    cut = [text for step in steps for text in (step.input, step.output) if text.truncated and text.entry_id]
    if full and cut and run.session_id:
        entries = {entry.entry_id: entry for entry in client.entries(run.session_id)}
        for text in cut:
            if entry := entries.get(text.entry_id):
                text.text, text.truncated = "".join(part.text or part.json for part in entry.parts), False
    return Story(run, steps, [call for page in observed for call in page.calls], assessment_of(client, run))


def get_run(client: wakeline.Client, run_id: str) -> Run:
    try:
        return client.trajectory.GetRun(GetRunRequest(run_id=printable(run_id))).run
    except wakeline.NotFound:
        raise CliError(f"No run has the id {run_id}. See: {invocation()} runs list", ExitCode.NOT_FOUND) from None


def assessment_of(client: wakeline.Client, run: Run) -> Assessment | None:
    for receipt in run.receipts:
        if receipt.kind == PUBLICATION_KIND_ASSESSMENT:
            return client.publisher.GetPublication(
                GetPublicationRequest(publication_id=receipt.publication_id)
            ).assessment
    return None


def _pages(method: Callable[[Any], Any], request: Any) -> Iterator[Any]:
    while True:
        page = method(request)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token
