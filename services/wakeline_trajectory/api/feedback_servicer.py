"""Implements the RPCs of `FeedbackService`."""

from dataclasses import dataclass

from wakeline.trajectory.v1 import feedback_pb2 as pb
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_trajectory.domain.feedback import Feedback
from wakeline_trajectory.usecases.manage_feedback import (
    delete_feedback,
    list_feedback,
    list_feedback_of_runs,
    set_feedback,
)

SERVICE = pb.DESCRIPTOR.services_by_name["FeedbackService"]


@dataclass(frozen=True)
class FeedbackServicer:
    database: Database

    async def SetFeedback(self, request: pb.SetFeedbackRequest, caller: Caller) -> pb.SetFeedbackResponse:
        async with self.database.transaction(caller) as tx:
            return pb.SetFeedbackResponse(feedback=_message(await set_feedback(tx, request), caller))

    async def ListFeedback(self, request: pb.ListFeedbackRequest, caller: Caller) -> pb.ListFeedbackResponse:
        async with self.database.transaction(caller) as tx:
            page = await list_feedback(tx, request)
        listed = [_message(each, caller) for each in page.items]
        return pb.ListFeedbackResponse(feedback=listed, next_page_token=page.next_token)

    async def BatchListFeedback(
        self, request: pb.BatchListFeedbackRequest, caller: Caller
    ) -> pb.BatchListFeedbackResponse:
        async with self.database.transaction(caller) as tx:
            page = await list_feedback_of_runs(tx, request)
        listed = [_message(each, caller) for each in page.items]
        return pb.BatchListFeedbackResponse(feedback=listed, next_page_token=page.next_token)

    async def DeleteFeedback(self, request: pb.DeleteFeedbackRequest, caller: Caller) -> pb.DeleteFeedbackResponse:
        async with self.database.transaction(caller) as tx:
            return pb.DeleteFeedbackResponse(deleted=await delete_feedback(tx, request))


def _message(feedback: Feedback, caller: Caller) -> pb.Feedback:
    return pb.Feedback(
        **feedback.key._asdict(),
        value=feedback.value.message(),
        comment=feedback.comment,
        own=feedback.key.author == caller.user,
        create_time=timestamp(feedback.create_time),
        update_time=timestamp(feedback.update_time),
    )
