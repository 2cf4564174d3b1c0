"""Gives, lists and removes feedback."""

import time
from typing import TypedDict

from wakeline._errors import NotFound
from wakeline._feedback_values import value_of
from wakeline._sans_io import Emit, Pause, Plan, call, pages
from wakeline.trajectory.v1 import feedback_pb2 as pb

# OpenTelemetry's SDKs export finished spans every five seconds by default.
WAIT_SECONDS = 10
_POLL_SECONDS = 0.25
_PAGE_SIZE = 1000


class FeedbackOptions(TypedDict, total=False):
    """The arguments that, with a run and a name, identify an item of feedback."""

    step_id: str
    finding_key: str
    author: str


def add(
    run_id: str, name: str, value: bool | float | str, comment: str, wait: float, options: FeedbackOptions
) -> Plan[pb.Feedback, None]:
    request = pb.SetFeedbackRequest(run_id=run_id, name=name, value=value_of(value), comment=comment, **options)
    deadline = time.monotonic() + wait
    while True:
        try:
            stored = yield from call("SetFeedback", request)
        except NotFound:
            if time.monotonic() >= deadline:
                raise
            yield Pause(_POLL_SECONDS)
        else:
            yield Emit([stored.feedback])
            return


def listed(run_id: str, name: str, options: FeedbackOptions) -> Plan[pb.Feedback, None]:
    request = pb.ListFeedbackRequest(run_id=run_id, name=name, page_size=_PAGE_SIZE, **options)
    return pages("ListFeedback", request, "feedback")


def remove(run_id: str, name: str, options: FeedbackOptions) -> Plan[bool, None]:
    answer = yield from call("DeleteFeedback", pb.DeleteFeedbackRequest(run_id=run_id, name=name, **options))
    yield Emit([answer.deleted])
