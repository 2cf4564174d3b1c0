"""The real opencode, with the profile in docs/outside-agents.md. Only `make acp-test` runs this."""

import json
import re
import signal
import tomllib
from pathlib import Path

import pytest

from tests.support.launch_executions import Agents, of_kind, restart_runtime, status
from tests.support.waiting import eventually
from wakeline.history.v1.entry_pb2 import ENTRY_KIND_TOOL_CALL, ENTRY_KIND_TOOL_RESULT
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest, SubscribeEventsRequest
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED
from wakeline_cli.local.home import Home

PROJECT = Path(__file__).parents[2]

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module", autouse=True)
def _opencode(platform):
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "There is a route out. Use `make acp-test`."
    file = Home(platform.home).agents
    usual = file.read_text()
    (stand_in,) = tomllib.loads(usual)["providers"].values()
    (profile,) = re.findall(r"^```toml\n(.*?)^```", (PROJECT / "docs/outside-agents.md").read_text(), re.S | re.M)
    ours = {
        "/opt/opencode": str(PROJECT / "build/opencode"),
        "https://gateway.example/v1": stand_in["base_url"],
        "GATEWAY_KEY": "LC_AGENT_KEY",
        "large": "stand-in",
    }
    for theirs, mine in ours.items():
        profile = profile.replace(theirs, mine)
    file.write_text(f"{usual}\n{profile}")
    restart_runtime(platform, signal.SIGTERM)


def at_rest(agents, launched):
    """Waits for the turn to end, with a long timeout: on a busy machine opencode takes a minute to start."""
    request = SubscribeEventsRequest(execution_id=launched.execution_id, until_idle=True)
    list(agents.runtime.SubscribeEvents(request, timeout=500))
    return agents.get(launched)


def test_it_reviews_a_pull_request_once_and_the_whole_run_is_recorded(tenant):
    pull, operator = tenant.connect(agent_profile="opencode").open(), Agents(tenant.operator)
    of_task = ListExecutionsRequest(task_id=tenant.task(pull).task_id)
    execution = at_rest(operator, eventually(lambda: operator.runtime.ListExecutions(of_task).executions)[0])
    assert status(execution) == "completed", execution.error

    published = tenant.sandbox.published(pull)
    (summary,), (review,), (check,) = published.comments, published.reviews, published.checks
    assert (len(review.comments), check.conclusion) == (3, "failure")
    run = tenant.run(tenant.completed(pull))
    assert (run.termination, run.run_id in summary.body) == (TERMINATION_COMPLETED, True)
    assert (run.model, run.usage.total.known, run.usage.total.complete) == ("stand-in", True, False)

    entries = operator.entries(execution)
    calls = [entry.tool_call.name for entry in entries if entry.kind == ENTRY_KIND_TOOL_CALL]
    results = [entry.tool_call for entry in entries if entry.kind == ENTRY_KIND_TOOL_RESULT]
    sent = tenant.sandbox.model_requests()[-1]["messages"]
    asked_for = [call["function"]["name"] for message in sent for call in message.get("tool_calls", [])]
    assert sorted(f"wakeline_{name}" for name in calls) == sorted(asked_for)
    assert (calls.count("submit_review"), [result.failed for result in results]) == (1, [False] * len(calls))
    assert len(of_kind(operator.events(execution), "tool_call_ended")) == len(calls)
    assert execution.last_answer == operator.transcript(execution)[-1][1] != ""


def test_it_remembers_its_session_from_turn_to_turn(tenant):
    with Agents(tenant.member()) as agents:
        launched = agents.launch("The first question.", "opencode")
        agents.resume(launched, "The second question.")
        execution = at_rest(agents, launched)
        assert status(execution) == "ready", execution.error
        assert [kind for kind, _ in agents.transcript(launched)] == ["user", "assistant"] * 2
    sent = json.dumps(tenant.sandbox.model_requests()[-1]["messages"])
    assert (sent.count("The first question."), sent.count("The second question.")) == (1, 1)
    assert "This conversation began before" not in sent
