"""What is checked before every write to GitHub."""

from wakeline.publisher.v1 import audit_pb2, task_pb2
from wakeline.publisher.v1.service_pb2 import DECISION_APPROVE
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.entities.approval import approval_id
from wakeline_github_publisher.entities.publication import MAX_FAILURES, Publication
from wakeline_github_publisher.entities.tool import Tool
from wakeline_github_publisher.errors import ApprovalRequired, AuthorizationChanged
from wakeline_github_publisher.github import pull_requests
from wakeline_github_publisher.github.repository import Repository
from wakeline_github_publisher.store.records import approvals, publications
from wakeline_github_publisher.store.throttles import Throttle
from wakeline_github_publisher.tasks.authorization import Authority
from wakeline_github_publisher.usecases import authority

_ONLY_TIDIES = (receipt_pb2.PUBLICATION_KIND_CLEANUP, receipt_pb2.PUBLICATION_KIND_SWEEP)


class CancelledByOperator(Exception):
    pass


class OutOfAttempts(Exception):
    pass


class Guard:
    """For one attempt."""

    def __init__(self, lease: Lease, publication: Publication, repository: Repository, throttle: Throttle) -> None:
        self._lease = lease
        self._publication = publication
        self._repository = repository
        self._throttle = throttle
        self._permission: str | None = None

    async def before_write(self) -> None:
        if self._publication.failures >= MAX_FAILURES:
            raise OutOfAttempts
        # The wait comes first, so that the checks are fresh when the request leaves.
        await self._throttle.wait_to_write()
        standing, approval = await self.check_locally()
        if self._publication.kind in _ONLY_TIDIES:
            return
        task = standing.task
        if task.initiator:
            self._permission = self._permission or await pull_requests.permission(self._repository, task.initiator)
            standing.check_person(self._permission)
        standing.check_pull(await pull_requests.pull(self._repository, task.number, is_issue=task.is_on_issue))
        tool = self._publication.tool
        if tool and standing.needs_approval(Tool(tool)) and approval != audit_pb2.APPROVAL_STATUS_APPROVED:
            raise ApprovalRequired

    async def counts_as_failure(self) -> bool:
        """After a write got no answer. Raises if GitHub answers no read either, which is an outage and no failure."""
        await self._repository.request("GET", "")
        # What a cleanup gives up on stays spinning, so it goes on for as long as an outage is allowed.
        return self._publication.kind != receipt_pb2.PUBLICATION_KIND_CLEANUP

    async def check_locally(self) -> tuple[Authority, int]:
        """What needs no word from GitHub. Also returns the status of the call's approval, or 0 if it has none."""
        publication = self._publication
        async with self._lease.transaction() as tx:
            standing = await authority.load(tx, publication.task_id, publication.run_id)
            cancelled = await publications.find(tx, publication_id=publication.publication_id, cancel_requested=True)
            approval = None
            if publication.tool:
                asked = approval_id(standing.task, Tool(publication.tool), publication.request)
                approval = await approvals.find(tx, approval_id=asked)
        if cancelled:
            raise CancelledByOperator
        if publication.kind in _ONLY_TIDIES:
            standing.check_connection()
            return standing, 0
        standing.check()
        if refusal := self._tool_refusal(standing):
            raise AuthorizationChanged(refusal)
        if approval and approval.status == audit_pb2.APPROVAL_STATUS_REJECTED:
            raise AuthorizationChanged("An operator rejected the call.")
        return standing, approval.status if approval else 0

    def _tool_refusal(self, standing: Authority) -> str | None:
        tool = self._publication.tool
        if tool != Tool.FORMAL_REVIEW:
            return standing.tool_refusal(Tool(tool)) if tool else None
        if standing.task.status == task_pb2.TASK_STATUS_FAILED:
            return "The assessment that it rests on was not published."
        approves = self._publication.request.decision == DECISION_APPROVE
        return standing.tool_refusal(Tool.FORMAL_REVIEW) or standing.decision_refusal(approves=approves)
