"""`GitHubPublisherService`."""

from datetime import timedelta

from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1 import task_pb2
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor
from wakeline_chassis.times import timestamp
from wakeline_github_publisher.domain.task import Task
from wakeline_github_publisher.store import writes
from wakeline_github_publisher.store.records import publications, tasks
from wakeline_github_publisher.usecases import runs
from wakeline_github_publisher.usecases.tools import Tools

SERVICE = pb.DESCRIPTOR.services_by_name["GitHubPublisherService"]


class PublisherServicer:
    def __init__(self, database: Database, tools: Tools, attachment_lifetime: timedelta) -> None:
        self._database = database
        self._attachment_lifetime = attachment_lifetime
        self.ReadPullRequest = tools.read_pull_request
        self.ReadFile = tools.read_file
        self.BeginReview = tools.begin_review
        self.SubmitReview = tools.submit_review

    async def GetTask(self, request: pb.GetTaskRequest, caller: Caller) -> pb.GetTaskResponse:
        async with self._database.transaction(caller) as tx:
            return pb.GetTaskResponse(task=_task(await tasks.get(tx, task_id=request.task_id)))

    async def ListTasks(self, request: pb.ListTasksRequest, caller: Caller) -> pb.ListTasksResponse:
        cursor = Cursor(request, caller.tenant)
        async with self._database.transaction(caller) as tx:
            page = await tasks.newest_first(tx, cursor, repository_id=request.repository_id, number=request.number)
        return pb.ListTasksResponse(tasks=map(_task, page.items), next_page_token=page.next_token)

    async def GetPublication(self, request: pb.GetPublicationRequest, caller: Caller) -> pb.GetPublicationResponse:
        async with self._database.transaction(caller) as tx:
            publication = await publications.get(tx, publication_id=request.publication_id)
            receipt = await writes.receipt_of(tx, publication)
        return pb.GetPublicationResponse(
            receipt=receipt, task_id=publication.task_id, assessment=publication.assessment
        )

    async def AttachRun(self, request: pb.AttachRunRequest, caller: Caller) -> pb.AttachRunResponse:
        async with self._database.transaction(caller) as tx:
            task, token, expire_time = await runs.attach(tx, request.task_id, request.run_id, self._attachment_lifetime)
        return pb.AttachRunResponse(run_token=token, expire_time=timestamp(expire_time), task=_task(task))

    async def EndRun(self, request: pb.EndRunRequest, caller: Caller) -> pb.EndRunResponse:
        async with self._database.transaction(caller) as tx:
            task = await runs.end(tx, request.task_id, request.run_id, request.termination)
        return pb.EndRunResponse(task=_task(task))


def _task(task: Task) -> task_pb2.Task:
    return task_pb2.Task(
        task_id=task.task_id,
        owner=task.owner,
        connection_id=task.connection_id,
        reviewer=task.reviewer,
        repository_id=task.repository_id,
        repository=task.repository,
        number=task.number,
        head_sha=task.head_sha,
        status=task.status,
        reason=task.reason,
        run_id=task.run_id,
        publication_id=task.publication_id,
        create_time=timestamp(task.create_time),
    )
