"""Implements `GitHubPublisherService`, the gRPC API for tasks, runs and an agent's tools."""

from datetime import timedelta

from wakeline.publisher.v1 import outcome_pb2
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_github_publisher.api import responses, review_reads
from wakeline_github_publisher.errors import ReplayedReviewNotFound
from wakeline_github_publisher.outcomes import acceptance
from wakeline_github_publisher.outcomes.worker import OutcomeWorker
from wakeline_github_publisher.store import writes
from wakeline_github_publisher.store.queries import approvals, publications, tasks
from wakeline_github_publisher.store.replays import inputs_of, replays
from wakeline_github_publisher.tasks import attach_run
from wakeline_github_publisher.tasks.attach_replay import ReplayAttacher
from wakeline_github_publisher.tasks.review_requests import ReviewRequests
from wakeline_github_publisher.tools.write_tools import WriteTools

SERVICE = pb.DESCRIPTOR.services_by_name["GitHubPublisherService"]

_RUNS_LISTED = 1000


class PublisherServicer:
    def __init__(
        self,
        database: Database,
        requests: ReviewRequests,
        replay_attacher: ReplayAttacher,
        tools: WriteTools,
        outcomes: OutcomeWorker,
        attachment_lifetime: timedelta,
    ) -> None:
        self._database = database
        self._requests = requests
        self._outcomes = outcomes
        self._replay_attacher = replay_attacher
        self._attachment_lifetime = attachment_lifetime
        self.ReadPullRequest = tools.read_tools.read_pull_request
        self.ReadReviewContext = tools.read_tools.read_review_context
        self.ReadFile = tools.read_tools.read_file
        self.SearchRepository = tools.read_tools.search_repository
        self.ListFolder = tools.read_tools.list_folder
        self.ReadArchive = tools.read_tools.read_archive
        self.BeginReview = tools.begin_review
        self.SubmitReview = tools.submit_review
        self.Comment = tools.comment
        self.UpdateComment = tools.update_comment
        self.SubmitFormalReview = tools.formal_review

    async def RequestReview(self, request: pb.RequestReviewRequest, caller: Caller) -> pb.RequestReviewResponse:
        return pb.RequestReviewResponse(tasks=map(responses.task, await self._requests.open_tasks(caller, request)))

    async def OpenTask(self, request: pb.OpenTaskRequest, caller: Caller) -> pb.OpenTaskResponse:
        (task,) = await self._requests.open_tasks(caller, request)
        return pb.OpenTaskResponse(task=responses.task(task))

    async def GetTask(self, request: pb.GetTaskRequest, caller: Caller) -> pb.GetTaskResponse:
        async with self._database.transaction(caller) as tx:
            task = await tasks.get(tx, task_id=request.task_id)
            runs, waiting = await tasks.first_runs(tx, task, _RUNS_LISTED), await approvals.tasks_waiting(tx, [task])
        return pb.GetTaskResponse(
            task=responses.task(task, awaiting_approval=bool(waiting)), runs=map(responses.task_run, runs)
        )

    async def ListTasks(self, request: pb.ListTasksRequest, caller: Caller) -> pb.ListTasksResponse:
        filters = {
            name: getattr(request, name) for name in ("repository_id", "repository", "number", "status", "reviewer")
        }
        async with self._database.transaction(caller) as tx:
            page = await tasks.page(tx, Cursor(request, caller.tenant), **filters)
            waiting = await approvals.tasks_waiting(tx, page.items)
        listed = [responses.task(task, brief=True, awaiting_approval=task.task_id in waiting) for task in page.items]
        return pb.ListTasksResponse(tasks=listed, next_page_token=page.next_token)

    async def ListTaskPublications(
        self, request: pb.ListTaskPublicationsRequest, caller: Caller
    ) -> pb.ListTaskPublicationsResponse:
        cursor = Cursor(request, caller.tenant, max_size=responses.LARGE_ITEMS_PER_PAGE)
        async with self._database.transaction(caller) as tx:
            task = await tasks.get(tx, task_id=request.task_id)
            page = await publications.page_with_texts(tx, cursor, task_id=task.task_id, kind=request.kind)
            listed = map(responses.publication, page.items, await writes.receipts(tx, page.items))
        return pb.ListTaskPublicationsResponse(publications=listed, next_page_token=page.next_token)

    async def GetPublication(self, request: pb.GetPublicationRequest, caller: Caller) -> pb.GetPublicationResponse:
        async with self._database.transaction(caller) as tx:
            publication = await publications.get(tx, publication_id=request.publication_id)
            response = await review_reads.in_full(tx, publication)
            inputs = await inputs_of(tx, publication.run_id) if request.include_inputs else None
        response.MergeFrom(pb.GetPublicationResponse(inputs=inputs))
        return response

    async def SummarizeFindings(
        self, request: outcome_pb2.SummarizeFindingsRequest, caller: Caller
    ) -> outcome_pb2.SummarizeFindingsResponse:
        async with self._database.transaction(caller) as tx:
            return await acceptance.summarize(tx, request)

    async def RefreshOutcomes(
        self, request: outcome_pb2.RefreshOutcomesRequest, caller: Caller
    ) -> outcome_pb2.RefreshOutcomesResponse:
        await self._outcomes.refresh_now(caller, request.task_id)
        return outcome_pb2.RefreshOutcomesResponse()

    async def AttachRun(self, request: pb.AttachRunRequest, caller: Caller) -> pb.AttachRunResponse:
        async with self._database.transaction(caller) as tx:
            task, token, expire_time = await attach_run.attach(tx, request, self._attachment_lifetime)
        return pb.AttachRunResponse(run_token=token, expire_time=timestamp(expire_time), task=responses.task(task))

    async def EndRun(self, request: pb.EndRunRequest, caller: Caller) -> pb.EndRunResponse:
        async with self._database.transaction(caller) as tx:
            task = await attach_run.end(tx, request.task_id, request.run_id, request.termination)
        return pb.EndRunResponse(task=responses.task(task))

    async def AttachReplay(self, request: pb.AttachReplayRequest, caller: Caller) -> pb.AttachReplayResponse:
        replay, token = await self._replay_attacher.attach(caller, request)
        expire_time = timestamp(replay.expire_time) if token else None
        return pb.AttachReplayResponse(run_token=token, expire_time=expire_time, task=responses.task(replay.task))

    async def GetReplayedReview(
        self, request: pb.GetReplayedReviewRequest, caller: Caller
    ) -> pb.GetReplayedReviewResponse:
        async with self._database.transaction(caller) as tx:
            replay = await replays.get(tx, run_id=request.run_id)
        if replay.review is None:
            raise ReplayedReviewNotFound
        return pb.GetReplayedReviewResponse(review=replay.review)

    async def ListRunReviews(self, request: pb.ListRunReviewsRequest, caller: Caller) -> pb.ListRunReviewsResponse:
        async with self._database.transaction(caller) as tx:
            page = await review_reads.page_of_runs(tx, request)
        return pb.ListRunReviewsResponse(reviews=page.items, next_page_token=page.next_token)
