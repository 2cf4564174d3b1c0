"""Rechecks before each write to GitHub that the publication is still authorized, wanted and for the current head."""

from dataclasses import dataclass

from wakeline.publisher.v1 import audit_pb2, task_pb2
from wakeline.publisher.v1.service_pb2 import DECISION_APPROVE
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.entities.approval import approval_id
from wakeline_github_publisher.entities.publication import CLEANUP_KINDS, MAX_FAILURES, Publication
from wakeline_github_publisher.entities.task import Tool
from wakeline_github_publisher.errors import ApprovalRejected, ApprovalRequired, AuthorizationChanged
from wakeline_github_publisher.github import pull_requests
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.publishing.retry_policy import CancelledByOperator, OutOfAttempts, OwnPullRequest
from wakeline_github_publisher.store.queries import approvals, publications
from wakeline_github_publisher.store.throttles import Throttle
from wakeline_github_publisher.tasks.attach_run import load_authorization
from wakeline_github_publisher.tasks.authorization import Authorization

# These correct what is already on GitHub, and need only an active connection. If a check's update needed the policy to
# admit the pull request, its author could keep a passing check by making it a draft.
_CORRECTIONS = (*CLEANUP_KINDS, receipt_pb2.PUBLICATION_KIND_CHECK_UPDATE)


@dataclass
class WritePreconditions:
    """The checks that run before each write of one publication attempt."""

    lease: Lease
    publication: Publication
    repository: Repository
    throttle: Throttle
    # Whether the conversation had no comment at this attempt's latest recheck.
    saw_no_comments: bool = False
    _permission: str | None = None

    async def wait_and_check(self) -> None:
        if self.publication.failures >= MAX_FAILURES:
            raise OutOfAttempts
        # The wait comes first, so that the checks are fresh when the request leaves.
        await self.throttle.wait_to_write()
        authorization, approval = await self.check_stored_state()
        task = authorization.task
        if self.publication.kind in _CORRECTIONS or task.is_merge_group:
            return
        if task.initiator:
            self._permission = self._permission or await pull_requests.permission(self.repository, task.initiator)
            authorization.check_person(self._permission)
        pull = await pull_requests.pull(self.repository, task.number, is_issue=task.is_on_issue)
        authorization.check_pull(pull)
        self.saw_no_comments = not pull.has_comments
        tool = self.publication.tool
        if tool == Tool.FORMAL_REVIEW and pull.author.login == self.repository.app_login:
            raise OwnPullRequest
        if tool and authorization.needs_approval(Tool(tool)) and approval != audit_pb2.APPROVAL_STATUS_APPROVED:
            raise ApprovalRequired

    async def counts_as_failure(self) -> bool:
        """Returns whether an unanswered write counts as a failure. Raises if a test read fails too, as in an outage."""
        await self.repository.request("GET", "")
        # A cleanup is retried for the whole outage allowance, because giving up would leave the check in progress.
        return self.publication.kind != receipt_pb2.PUBLICATION_KIND_CLEANUP

    async def check_stored_state(self) -> tuple[Authorization, int]:
        """Runs the checks that need no GitHub request. Returns the authorization, and the approval's status or 0."""
        publication = self.publication
        async with self.lease.transaction() as tx:
            authorization = await load_authorization(tx, publication.task_id, publication.run_id)
            cancelled = await publications.find(tx, publication_id=publication.publication_id, cancel_requested=True)
            approval = None
            if publication.tool:
                asked = approval_id(authorization.task, Tool(publication.tool), publication.request)
                approval = await approvals.find(tx, approval_id=asked)
        if cancelled:
            raise CancelledByOperator
        if publication.kind in _CORRECTIONS:
            authorization.check_connection()
            return authorization, 0
        authorization.check()
        if refusal := self._tool_refusal(authorization):
            raise AuthorizationChanged(refusal)
        if approval and approval.status == audit_pb2.APPROVAL_STATUS_REJECTED:
            raise ApprovalRejected
        return authorization, approval.status if approval else 0

    def _tool_refusal(self, authorization: Authorization) -> str | None:
        tool = self.publication.tool
        if tool != Tool.FORMAL_REVIEW:
            return authorization.tool_refusal(Tool(tool)) if tool else None
        if authorization.task.status == task_pb2.TASK_STATUS_FAILED:
            return "The assessment that the formal review depends on was not published."
        approves = self.publication.request.decision == DECISION_APPROVE
        return authorization.tool_refusal(Tool.FORMAL_REVIEW) or authorization.decision_refusal(approves=approves)
