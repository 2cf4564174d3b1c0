"""Wherever the runtime is killed, there is one review and a valid transcript.

Each database commit of a review follows a side effect: a model request, a tool call or a session append. The test
stalls one review at each of those commits, and then kills the runtime while all of them are stalled.
"""

import pytest

from tests.support.commit_blocker import stalling
from tests.support.git_repositories import Repository
from tests.support.waiting import eventually
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.rendering_pb2 import CONTEXT_FORMAT_CHAT_COMPLETIONS
from wakeline.history.v1.service_pb2 import RenderContextRequest
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest
from wakeline_sandbox.changes import snapshot


@pytest.fixture
def change(tmp_path):
    repository = Repository(tmp_path)
    repository.commit({"tool.py": "NAME = 1\n"})
    repository.branch("change")

    def another():
        """Makes a new commit, so that each pull request gets its own check."""
        repository.commit({"tool.py": "import os\nNAME = 1\n"})
        return snapshot(repository.path)

    return another


@pytest.mark.slow
def test_a_review_survives_killing_the_runtime_at_each_step(tenant, platform, change):
    def tools_called(run):
        entries = list(tenant.operator.entries(run.session_id))
        calls = [entry for entry in entries if entry.kind == entry_pb2.ENTRY_KIND_TOOL_CALL]
        results = [entry.tool_call for entry in entries if entry.kind == entry_pb2.ENTRY_KIND_TOOL_RESULT]
        assert [(each.call_position, each.failed) for each in results] == [(call.position, False) for call in calls]
        return [call.tool_call.name for call in calls]

    undisturbed = tenant.run(tenant.completed(tenant.connect().open(change())))
    # The undisturbed review is execution number 1, and a review's first commit records three steps.
    points = range(2, undisturbed.step_count + undisturbed.model_calls + 2)
    with stalling(platform.status().postgres.url, tenant.name, points) as stalled:
        pulls = []
        for _ in points:
            pulls.append(tenant.open(change()))
            eventually(
                lambda: (
                    len(tenant.operator.runtime.ListExecutions(ListExecutionsRequest()).executions) == len(pulls) + 1
                )
            )
        eventually(lambda: stalled() == len(points), timeout=90)
        platform.kill("runtime")

    for pull in pulls:
        run, published = tenant.run(tenant.completed(pull)), tenant.sandbox.published(pull)
        assert [len(review.comments) for review in published.reviews] == [1]
        assert (len(published.comments), len(published.checks)) == (1, 1)
        assert (run.step_count, tools_called(run)) == (undisturbed.step_count, tools_called(undisturbed))
        context = tenant.operator.render(
            RenderContextRequest(session_id=run.session_id, format=CONTEXT_FORMAT_CHAT_COMPLETIONS)
        )
        assert {note.reason for note in context.notes} <= {"OPAQUE"}, "the transcript needed no repair"
