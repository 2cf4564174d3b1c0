"""A tenant of its own for each test, on the shared platform."""

import uuid
from contextlib import ExitStack

import wakeline
from tests.support.waiting import eventually
from wakeline.publisher.v1 import admin_pb2, audit_pb2, connection_pb2, task_pb2
from wakeline.publisher.v1 import service_pb2 as publisher_pb2
from wakeline.publisher.v1.outcome_pb2 import RefreshOutcomesRequest
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest
from wakeline.trajectory.v1.service_pb2 import GetRunRequest
from wakeline_sandbox.sample import sample_change

CONNECTION = "github"
AUTHOR = "author"


class Tenant(ExitStack):
    def __init__(self, platform, sandbox, name=None):
        super().__init__()
        self.platform = platform
        self.sandbox = sandbox
        self.name = name or f"tenant-{uuid.uuid4().hex[:8]}"
        self.operator = self.client(self.token("admin", "operator"))
        self.installation_id = None

    def token(self, user, role="member"):
        return self.platform.token(tenant=self.name, user=user, role=role)

    def client(self, token, **options):
        """Returns a client that raises at a limit instead of waiting, so that a test sees the service's limits."""
        options = {"limit_wait": 0} | options
        return self.enter_context(wakeline.Client(home=self.platform.home, token=token, **options))

    def member(self, user=AUTHOR):
        return self.client(self.token(user))

    def connection_request(self, agent_profile="reviewer", **policy):
        app = self.sandbox.app()
        self.installation_id = self.installation_id or self.sandbox.install()
        reviewer = connection_pb2.Reviewer(name="review", agent_profile=agent_profile, policy=policy)
        return admin_pb2.CreateConnectionRequest(
            connection_id=CONNECTION,
            settings={
                "api_url": app.api_url,
                "app_id": app.app_id,
                "installation_id": self.installation_id,
                "reviewers": [reviewer],
            },
            credentials={"private_key": app.private_key, "webhook_secret": app.webhook_secret},
        )

    def connect(self, agent_profile="reviewer", **policy):
        """Connects GitHub, linking its developer to `AUTHOR`. With no profile, tasks wait for the test's own run."""
        self.operator.github_admin.CreateConnection(self.connection_request(agent_profile, **policy))
        self.link(self.sandbox.app().author, AUTHOR)
        return self

    def link(self, account, user):
        link = {"github_account_id": account.id, "user": user}
        self.operator.github_admin.LinkAccounts(admin_pb2.LinkAccountsRequest(connection_id=CONNECTION, links=[link]))

    def open(self, change=None, **options):
        with change or sample_change() as snapshot:
            return self.sandbox.open_pull_request(snapshot, installation_id=self.installation_id, **options)

    def delivery(self, pull):
        """Returns the pull request's webhook delivery once it has been processed."""
        request = admin_pb2.GetDeliveryRequest(delivery_id=pull.delivery_id)

        def settled():
            delivery = self.operator.github_admin.GetDelivery(request).delivery
            return delivery if delivery.status != audit_pb2.DELIVERY_STATUS_PENDING else None

        return eventually(settled)

    def tasks(self, pull):
        request = publisher_pb2.ListTasksRequest(repository_id=pull.repository_id, number=pull.number)
        return self.operator.publisher.ListTasks(request).tasks

    def task(self, pull, *statuses):
        """The task of the pull request's head, once it has one of these statuses, or any."""

        def reached():
            try:
                (task,) = [task for task in self.tasks(pull) if task.head_sha == pull.head_sha] or [None]
            except wakeline.Unavailable:
                return None
            assert task
            assert not statuses or task.status in statuses, task
            return task

        return eventually(reached, timeout=90)

    def completed(self, pull):
        return self.task(pull, task_pb2.TASK_STATUS_COMPLETED)

    def attach(self, task, run_id=None):
        """Attaches a run to the task, and returns its token."""
        request = publisher_pb2.AttachRunRequest(task_id=task.task_id, run_id=run_id or f"run-{task.task_id}")
        return self.operator.publisher.AttachRun(request).run_token

    def give_thumb(self, task, content, login="maintainer"):
        """Reacts to the first finding of a task's review, and has the publisher read its threads."""
        publisher = self.operator.publisher
        review = publisher.GetPublication(publisher_pb2.GetPublicationRequest(publication_id=task.publication_id))
        thread = next(each.github_id for each in review.publication.receipt.objects if each.finding_key)
        self.sandbox.react(task, thread, content, login)
        publisher.RefreshOutcomes(RefreshOutcomesRequest(task_id=task.task_id))

    def execution(self, task):
        """Returns the task's execution once it has ended."""

        def ended():
            executions = self.operator.runtime.ListExecutions(ListExecutionsRequest(task_id=task.task_id)).executions
            return executions and executions[0].HasField("end_time") and executions[0]

        return eventually(ended, timeout=60)

    def run(self, task):
        """Returns the task's run once it has ended, with all its steps and a receipt that has a conclusion."""

        def whole():
            try:
                run = self.operator.trajectory.GetRun(GetRunRequest(run_id=task.run_id)).run
            except (wakeline.NotFound, wakeline.Unavailable):
                return None
            has_concluded = any(receipt.conclusion for receipt in run.receipts)
            return run if run.termination and not run.missing_steps and has_concluded else None

        return eventually(whole, timeout=60)
