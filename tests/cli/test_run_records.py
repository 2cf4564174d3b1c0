"""`wakeline runs export --record` and `runs import`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.cli_runner import Shell
from tests.support.tenant import Tenant
from wakeline.history.v1.service_pb2 import AppendEntriesRequest, CreateSessionRequest
from wakeline.trajectory.v1.service_pb2 import RecordRunsRequest
from wakeline_cli.transcripts.request_edits import RequestEdit

LONG = "é" * 600_000


@pytest.fixture
def record(tenant, tmp_path):
    """The record of a run with a child and a grandchild. The child has a session, and more steps than a part holds."""
    client, times = tenant.operator, {"start_time": {"seconds": 1_700_000_000}, "end_time": {"seconds": 1_700_000_001}}
    client.history.CreateSession(CreateSessionRequest(session_id="talk"))
    entry = {"entry_id": "e", "kind": "ENTRY_KIND_USER", "parts": [{"text": "All of it."}]}
    client.history.AppendEntries(AppendEntriesRequest(session_id="talk", entries=[entry]))
    prompt = {"kind": "STEP_KIND_PROMPT", "input": {"text": "All", "truncated": True, "entry_id": "e"}}
    tools = [{"kind": "STEP_KIND_TOOL_CALL", "output": {"text": LONG if n < 3 else "Short."}} for n in range(250)]
    steps = [step | times | {"step_id": f"s{number:03}"} for number, step in enumerate([prompt, *tools])]
    ended = times | {"termination": "TERMINATION_COMPLETED"}
    runs = [
        ended | {"run_id": "root", "task_id": "task"},
        ended | {"run_id": "child", "parent_run_id": "root", "session_id": "talk", "steps": steps},
        ended | {"run_id": "grandchild", "parent_run_id": "child"},
    ]
    client.trajectory.RecordRuns(RecordRunsRequest(runs=runs))
    (tmp_path / "record.jsonl").write_text(Shell.of(tenant)("runs export root --record"))
    return tmp_path / "record.jsonl"


@pytest.fixture
def home(tenant):
    with Tenant(tenant.platform, tenant.sandbox) as other:
        yield Shell.of(other, "reader", "member")


def test_a_record_holds_child_runs_with_their_sessions_and_whole_texts(tenant, record, home):
    home("runs import", record)

    runs = {run["run_id"]: run for run in home.json("runs list")["runs"]}
    assert {name: run["parent_run_id"] for name, run in runs.items()} == {
        "root": "",
        "child": "root",
        "grandchild": "child",
    }
    assert {(run["owner"], run["task_id"], run["missing_steps"]) for run in runs.values()} == {("reader", "", 0)}
    steps = home.json("why child --full")["steps"]
    assert steps == Shell.of(tenant).json("why child --full")["steps"]
    assert (steps[0]["input"]["text"], steps[1]["output"]["text"]) == ("All of it.", LONG)


def test_a_damaged_record_stores_nothing(record, home):
    lines = record.read_text().splitlines(keepends=True)
    bad_step = json.dumps({"run": {"run_id": "root", "steps": [{"step_id": "x"}]}}) + "\n"
    edit = {"digest": "0" * 64, "keep_start": 1, "keep_end": 0, "text": "{}"}
    bad_request = json.dumps({"run": {"run_id": "root"}, "request": edit}) + "\n"
    for content, complaint in (
        (lines[:-1], "cut short"),
        (lines[1:], "not a run's record"),
        ([], "not a run's record"),
        ([*lines[:2], bad_step, *lines[2:]], "Line 3"),
        ([*lines[:2], bad_request, *lines[2:]], "edit of the previous request"),
        ([lines[0].replace("1", "2"), *lines[1:]], "later release"),
    ):
        record.write_text("".join(content))
        assert complaint in home.fails(2, "runs import", record)
    assert (home.json("runs list")["runs"], home.json("sessions list")["sessions"]) == ([], [])


def test_the_import_label_cannot_give_a_tasks_run_another_review(tenant):
    pull = tenant.connect(agent_profile="").open()
    forged = {"run": {}, "review": {"assessment": {"score": 5, "complete": True}}, "error": ""}
    step = {"step_id": "wakeline.outcome", "kind": "STEP_KIND_OTHER", "start_time": {"seconds": 1}}
    run = {"labels": {"wakeline.imported": "true"}, "steps": [step | {"output": {"text": json.dumps(forged)}}]}
    runs = [run | {"run_id": "imported"}, run | {"run_id": "local", "task_id": tenant.task(pull).task_id}]
    tenant.operator.trajectory.RecordRuns(RecordRunsRequest(runs=runs))

    assert Shell.of(tenant).json("why imported")["assessment"]["score"] == 5
    assert Shell.of(tenant).json("why local")["assessment"] is None


@given(*[st.text("ab", max_size=6)] * 4)
def test_a_request_is_written_as_no_more_than_what_changed(start, before, after, end):
    previous, request = start + before + end, start + after + end
    edit = RequestEdit.between(previous, request, "")
    assert edit.applied_to(previous) == request
    assert len(edit.text) <= len(after)
