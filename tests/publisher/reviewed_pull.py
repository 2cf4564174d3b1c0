"""A pull request with two published findings, to which a test responds as people on GitHub would."""

import httpx

from tests.support.external_agent_run import OutsideRun
from tests.support.git_repositories import LINES
from wakeline._outcomes import name_of
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.outcome_pb2 import RefreshOutcomesRequest
from wakeline_sandbox.github.api.routing import API_VERSION

CHANGED = LINES.replace("line 10\n", "ten\n").replace("line 50\n", "fifty\n")
FIRST = {"key": "first", "line": 10, "body": "The total is rounded before the tax is added."}
SECOND = {"key": "second", "line": 50, "body": "A closed file is read again."}


class ReviewedPull:
    def __init__(self, tenant, repository, findings=(FIRST, SECOND), score=3, **policy):
        self.tenant, self.repository = tenant, repository
        self.run = OutsideRun.on(tenant, repository, **policy)
        self.first = self.latest = self._publish(findings, "older", score=score)
        self.threads = {each.finding_key: each.github_id for each in self.first.objects}

    def push(self, files):
        """Pushes `app.txt` with this text, or these files, and attaches a run to the new commit's task."""
        self.run = OutsideRun(
            self.tenant, self.run.push(self.repository, {"app.txt": files} if isinstance(files, str) else files)
        )

    def review(self, *findings, model="older", **fields):
        self.latest = self._publish(findings, model, **fields)
        return self.stored()

    def review_push(self, files, *findings, **fields):
        self.push(files)
        return self.review(*findings, **fields)

    def react(self, key, content, login="maintainer", **options):
        self.tenant.sandbox.react(self.run.pull, self.threads[key], content, login, **options)

    def resolve(self, key, login="maintainer", **options):
        return self.tenant.sandbox.resolve_thread(self.run.pull, self.threads[key], login, **options)

    def edit(self, key, body):
        """Rewrites a finding's comment as anyone with write access can, here through a workflow of theirs."""
        sandbox = self.tenant.sandbox
        url = f"{sandbox.app().api_url}/repos/{self.run.pull.repository}/pulls/comments/{self.threads[key]}"
        token = sandbox.job_token(self.run.pull.repository_id, pull_requests="write")
        headers = {"Authorization": f"Bearer {token}", "X-GitHub-Api-Version": API_VERSION}
        httpx.patch(url, json={"body": body}, headers=headers).raise_for_status()

    def stored(self, *, first=False):
        request = pb.GetPublicationRequest(publication_id=(self.first if first else self.latest).publication_id)
        return self.tenant.member().publisher.GetPublication(request)

    def outcomes(self, **which):
        found = self.stored(**which).outcomes.items()
        return {key: " by ".join(filter(None, [name_of(each.outcome), each.decided_by])) for key, each in found}

    def refreshed(self, **which):
        self.tenant.member().publisher.RefreshOutcomes(RefreshOutcomesRequest(task_id=self.run.task.task_id))
        return self.outcomes(**which)

    def conclusion(self):
        return self.run.published().checks[-1].conclusion

    def _publish(self, findings, model, **fields):
        run = self.run
        attach = pb.AttachRunRequest(task_id=run.task.task_id, run_id=run.run_id, model=model)
        run.tools = self.tenant.client(self.tenant.operator.publisher.AttachRun(attach).run_token).publisher
        return run.publish(*findings, **fields)
