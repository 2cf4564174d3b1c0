"""A run that a test drives through the publisher's tools, as an outside agent would."""

import uuid
from concurrent.futures import ThreadPoolExecutor

from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.publisher.v1 import admin_pb2, task_pb2
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.type.v1.receipt_pb2 import PUBLICATION_STATUS_PENDING, PUBLICATION_STATUS_PUBLISHED
from wakeline_sandbox.changes import snapshot
from wakeline_sandbox.client import Effect, Fault

FINDING = {"key": "k", "path": "app.txt", "line": 10, "severity": 2, "category": 1, "body": "Wrong."}
# The lines that the diff of the `repository` fixture shows, and then some of them again.
TWENTY_FINDINGS = [
    {"key": f"k{index}", "line": line, "body": f"Problem {index:02}."}
    for index, line in enumerate([*range(7, 14), *range(47, 54), *range(7, 13)])
]
# What publishing those may cost.
MOST_REQUESTS, MOST_WRITES = 16, 4
SECONDARY_LIMIT = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."


class OutsideRun:
    def __init__(self, tenant, pull):
        """Attaches to the open task of the pull request's head."""
        self.tenant, self.pull, self.sandbox = tenant, pull, tenant.sandbox
        self.admin = tenant.operator.github_admin
        wanted = pull.head_sha, task_pb2.TASK_STATUS_OPEN
        (self.task,) = eventually(lambda: [t for t in tenant.tasks(pull) if (t.head_sha, t.status) == wanted], 60)
        self.run_id = f"run-{uuid.uuid4().hex}"
        self.token = tenant.attach(self.task, self.run_id)
        self.tools = tenant.client(self.token).publisher

    @classmethod
    def on(cls, tenant, repository, **policy):
        """Connects the tenant, and opens the repository's change."""
        return cls(tenant, tenant.connect(agent_profile="", **policy).open(snapshot(repository.path)))

    def push(self, repository, files, **options):
        repository.commit(files)
        with snapshot(repository.path) as change:
            return self.sandbox.push(self.pull, change, **options)

    def begin(self):
        return self.succeeded(self.tools.BeginReview(pb.BeginReviewRequest(head_sha=self.pull.head_sha)).receipt)

    def comment(self, body, phase=pb.PHASE_PROGRESS):
        return self.tools.Comment(pb.CommentRequest(key=body, body=body, phase=phase)).receipt

    def submit(self, *findings, paths=("app.txt",), **fields):
        assessment = {
            "score": 3,
            "complete": True,
            "summary": "Reviewed.",
            "coverage": {"reviewed_paths": paths},
            "findings": [FINDING | finding for finding in findings],
        }
        request = pb.SubmitReviewRequest(head_sha=self.pull.head_sha, assessment=assessment | fields)
        return self.tools.SubmitReview(request).receipt

    def publish(self, *findings, **fields):
        return self.succeeded(self.submit(*findings, **fields))

    def publish_twenty_findings(self, *, begun):
        """Returns every request to GitHub from the submission until nothing is left to publish."""
        if begun:
            self.begin()
        since = self.requests()[-1].sequence
        self.publish(*TWENTY_FINDINGS)
        self.end()
        eventually(lambda: all(each.status != PUBLICATION_STATUS_PENDING for each in self.receipts()))
        assert len(self.inline()) == 20
        return self.requests(since)

    def end(self, termination="TERMINATION_COMPLETED"):
        request = pb.EndRunRequest(task_id=self.task.task_id, run_id=self.run_id, termination=termination)
        self.tenant.operator.publisher.EndRun(request)

    def answered(self, answer):
        """Ends this run, replies to its first finding as the author, and returns the run that has answered."""
        self.end()
        self.sandbox.reply(self.pull, self.inline()[0].id, "Why?", deliver=True)
        following = OutsideRun(self.tenant, self.pull)
        following.succeeded(following.comment(answer, pb.PHASE_FINAL))
        following.end()
        return following

    def files(self):
        """Every page of the changed files."""
        pages = [self.tools.ReadPullRequest(pb.ReadPullRequestRequest(section=pb.SECTION_FILES))]
        while token := pages[-1].next_page_token:
            request = pb.ReadPullRequestRequest(section=pb.SECTION_FILES, page_token=token)
            pages.append(self.tools.ReadPullRequest(request))
        return pages

    def current(self, receipt):
        request = pb.GetPublicationRequest(publication_id=receipt.publication_id)
        return self.tenant.operator.publisher.GetPublication(request).publication.receipt

    def ended(self, receipt):
        def no_longer_pending():
            current = self.current(receipt)
            assert current.status != PUBLICATION_STATUS_PENDING, current
            return current

        return eventually(no_longer_pending, 90)

    def succeeded(self, receipt):
        receipt = self.ended(receipt)
        assert receipt.status == PUBLICATION_STATUS_PUBLISHED, receipt
        return receipt

    def retry(self, receipt):
        self.admin.RetryPublication(admin_pb2.RetryPublicationRequest(publication_id=receipt.publication_id))

    def receipts(self):
        listed = self.admin.ListPublications(admin_pb2.ListPublicationsRequest(task_id=self.task.task_id))
        return [publication.receipt for publication in listed.publications]

    def activity(self):
        return self.admin.ListActivity(admin_pb2.ListActivityRequest(task_id=self.task.task_id)).activity

    def published(self):
        return self.sandbox.published(self.pull)

    def inline(self):
        return [comment for review in self.published().reviews for comment in review.comments]

    def requests(self, since=0):
        return self.sandbox.requests(since, installation_id=self.pull.installation_id)

    def inject(self, method, path, effect, **options):
        self.sandbox.inject(Fault(method, path, effect, installation_id=self.pull.installation_id, **options))

    def stalled(self, call):
        """Makes the call, whose first write meets a rate limit. Its publication then waits for `skip_the_wait`."""
        self.inject("POST", "^/repos/", Effect.REFUSE, status=403, message=SECONDARY_LIMIT)
        receipt = call()
        assert (receipt.status, receipt.code) == (PUBLICATION_STATUS_PENDING, "rate_limited"), receipt
        return receipt

    def skip_the_wait(self):
        """Moves the tenant's saved deadlines to now."""
        self.update("throttles", "resume_time = now()")
        self.update("publications", "next_attempt_time = now()", "next_attempt_time IS NOT NULL")
        self.update("work", "due_time = now()")

    def update(self, table, change, condition="true"):
        statement = f"UPDATE github_publisher.{table} SET {change} WHERE tenant_id = $1 AND {condition}"
        sql(self.tenant.platform.status().postgres.url, statement, self.tenant.name)


def side_by_side(act, items):
    # More at once would starve a small machine, and the faults would then be timeouts of its making.
    with ThreadPoolExecutor(10) as threads:
        return list(threads.map(act, items))


def github_ids(receipt, kind):
    return [each.github_id for each in receipt.objects if each.kind == kind]
