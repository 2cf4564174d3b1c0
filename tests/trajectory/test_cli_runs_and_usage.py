"""`runs`, `usage` and `why`, and the guide's examples."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import atif
import pytest

from tests.support.cli_runner import Shell
from tests.support.local_platform import error_line
from tests.support.trace_builders import capture, expected
from tests.trajectory.doc_examples import examples
from tests.trajectory.run_builders import ENDED, at, call, step
from wakeline._chat_messages import text_of
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_TOOL_CALL
from wakeline_cli.errors import ExitCode


def exported(endpoints_for, run_id):
    return atif.Trajectory.model_validate_json(endpoints_for.cli("runs", "export", run_id).stdout)


def test_the_guides_examples_run(author, platform, tmp_path):
    for name, source in zip(("traced.py", "recorded.py"), examples("python"), strict=True):
        (tmp_path / name).write_text(source)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = platform.env | {"PATH": path, "WAKELINE_TOKEN": author.token}
    script = ["bash", "-euo", "pipefail", "-c", "\n".join(examples("sh"))]
    result = subprocess.run(script, env=variables, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    for shown in examples("text"):
        assert shown in result.stdout
    document = atif.Trajectory.model_validate_json((tmp_path / "run.json").read_text())
    assert [each.source for each in document.steps] == ["user", "agent"]
    assert document.steps[1].observation.results[0].content == "T-1042"


def test_figures_say_how_far_to_trust_them_and_text_stays_text(author):
    author.record({"name": '=HYPERLINK("x");=1', "start_time": at(2), "calls": [call("c")]}, run_id="unknown")
    partly = [call("a", input=1000, output=10), call("b")]
    author.record(
        {"agent_id": " @cmd", "start_time": at(1), "calls": partly, "labels": {"k": "v"}, **ENDED}, run_id="partly"
    )
    author.record({"start_time": at(86_400)}, run_id="next day")

    _, unknown, known = author.cli("runs", "list", "--until", "2025-07-01").stdout.splitlines()
    assert unknown.split()[4:7] == ["running", "unknown", "unknown"]
    assert "at least 1,010  at least $0.0013 ($0.0026 if uncached)" in known
    (row,) = csv.DictReader(
        io.StringIO(author.cli("runs", "list", "--csv", "--status", "running", "--until", "2025-07-01").stdout)
    )
    assert (row["name"], row["input_tokens"], row["cost_usd"]) == ('\'=HYPERLINK("x");=1', "", "")
    _, row = csv.DictReader(io.StringIO(author.cli("usage", "--by", "agent", "--csv").stdout))
    assert (row["agent"], row["input_tokens"], row["input_complete"]) == ("' @cmd", "1000", "False")
    assert exported(author, "partly").final_metrics.total_prompt_tokens is None


def test_a_member_can_delete_only_the_runs_that_they_see(author, endpoints_for):
    author.record({"steps": [step("s", "\x1b[2Jgone")]})
    colleague = endpoints_for("colleague")
    for command in (("runs", "export"), ("runs", "delete"), ("usage",)):
        assert "No run has the id r." in error_line(colleague.cli(*command, "r", check=False), 3)
    assert "\N{REPLACEMENT CHARACTER}[2Jgone" in author.cli("why", "r").stdout
    assert "0 model calls" in error_line(author.cli("why", "r", "--call", 1, check=False), 3)
    author.cli("runs", "delete", "r")
    assert author.run_ids() == []


@pytest.mark.parametrize(
    "arguments",
    [
        ("usage", "--since", "01/02/2026"),
        ("runs", "list", "--label", "k"),
        ("runs", "list", "--status", "x"),
        ("usage", "--by", "label"),
        ("tenants", "set", "--daily-spend-threshold", "1e3"),
    ],
)
def test_a_bad_option_is_named(platform, arguments):
    assert error_line(platform.cli(*arguments), 2).startswith(f"{arguments[-2]} takes")


@pytest.mark.parametrize("name", ["openinference-agents-nested.pb", "openllmetry-anthropic.pb"])
def test_a_real_trace_is_explained_and_exported(author, name):
    author.post(capture(name))
    run_id = expected(name)["run_id"]
    sent = author.cli("why", run_id, "--call", 2).stdout
    assert all(text in sent for text in ("Call 2 of 2", "How cold is it in Tromsø?", "tool call weather: {", "4 °C"))
    document = exported(author, run_id)
    question, first, second = document.steps
    assert (question.source, question.message) == ("user", "How cold is it in Tromsø?")
    assert [(each.function_name, each.arguments) for each in first.tool_calls] == [("weather", {"city": "Tromsø"})]
    assert (second.message, second.metrics.cached_tokens) == ("It is 4 °C in Tromsø.", 1024)
    assert document.final_metrics.total_prompt_tokens == 2530


def test_a_call_of_the_built_in_agent_is_rebuilt_from_its_session(tenant, operator):
    run = tenant.run(tenant.completed(tenant.connect().open()))
    steps, (first, *_) = operator.steps(run.run_id), operator.calls(run.run_id)
    assert (first.events[-1].attempts, first.events[-1].HasField("generation_time"), run.cost.complete) == (
        1,
        True,
        True,
    )

    messages = json.loads(operator.cli("why", run.run_id, "--call", 2, "--json").stdout)["messages"]
    tools = [each for each in steps if each.kind == STEP_KIND_TOOL_CALL and each.call_id == first.call_id]
    assert [message["role"] for message in messages[:2]] == ["system", "user"]
    context, _, prompt, *_ = steps
    assert text_of(messages[1:2]) == context.output.text
    assert context.output.text.endswith(prompt.input.text)
    assert [each["function"]["name"] for each in messages[2]["tool_calls"]] == [each.name for each in tools] != []
    assert text_of(messages[-1:]).startswith(tools[-1].output.text)
    assert len([each for each in exported(operator, run.run_id).steps if each.metrics]) == run.model_calls


def test_text_that_its_writer_cut_is_never_shown_as_whole(author):
    cut, whole = step("cut", "x" * 20_000), step("whole", "y" * 20_000, 1)
    cut["input"]["truncated"] = True
    messages = {"text": '[{"role": "us', "truncated": True}
    asked = {"step_id": "call", "kind": "STEP_KIND_MODEL_CALL", "start_time": at(2), "messages": messages}
    author.record({"steps": [cut, whole, asked]})
    shown = [(len(each.message), each.extra.get("truncated")) for each in exported(author, "r").steps[:2]]
    assert shown == [(20_000, True), (20_000, None)]
    assert author.cli("why", "r", "--full").stdout.count("(the rest was not recorded)") == 1
    assert "Only the beginning" in author.cli("why", "r", "--call", 1).stdout


def test_a_platform_token_must_name_the_tenant_whose_usage_it_asks_for(author, operator, tenant):
    author.record({"calls": [call("c", input=1000, output=10)]})
    shell = Shell(tenant.platform, tenant.platform.token(role="platform"))
    for command in ("usage", "runs list", "sessions list", "executions list", "reviews list"):
        assert "needs a tenant" in shell.fails(ExitCode.BAD_INPUT, command)
    assert shell.json("usage --tenant", tenant.name)["total"]["usage"]["input"]["value"] == "1000"
    assert shell.json("runs show r", WAKELINE_TENANT=tenant.name)
    # Any other token would get its own tenant's figures, whichever it names.
    for command in ("usage", "runs list", "tenants show", "events list"):
        refusal = Shell(tenant.platform, operator.token).fails(ExitCode.DENIED, command, "--tenant", "another")
        assert refusal == f"Your token is for the tenant {tenant.name}, not another."
    assert "cannot choose" in Shell(tenant.platform, author.token).fails(ExitCode.DENIED, "usage --tenant another")


def test_usage_by_version_and_tool_and_the_runs_behind_a_row(author):
    for version, seconds, termination in (("1", 2, "COMPLETED"), ("2", 30, "FAILED")):
        tool = {"step_id": "s", "kind": "STEP_KIND_TOOL_CALL", "name": f"tool-{version}", "start_time": at(0)}
        header = {"agent_id": "support", "agent_version": version, "termination": f"TERMINATION_{termination}"}
        parts = {"steps": [tool | {"end_time": at(1)}], "calls": [call("c", input=1000 * seconds, output=0, cached=0)]}
        author.record({**header, **parts, "start_time": at(0), "end_time": at(seconds)}, run_id=f"r{version}")
    author.client.add_feedback("r2", "helpful", False)

    def rows(*arguments):
        return [" ".join(line.split()) for line in author.cli(*arguments).stdout.splitlines()]

    assert rows("usage", "--by", "version", "--top", 1) == [
        "VERSION RUNS FAILED MEDIAN P95 CALLS INPUT CACHED OUTPUT COST FEEDBACK",
        "support 2 1 100% 30.0 s 30.0 s 1 30,000 0 0 $0.0750 helpful 0% of 1",
        "Total 2 50% 2.0 s 30.0 s 2 32,000 0 0 $0.0800 helpful 0% of 1",
    ]
    (row,) = csv.DictReader(io.StringIO(author.cli("usage", "--by", "tool", "--version", 1, "--csv").stdout))
    assert (row["tool"], row["calls"], row["median_seconds"], "cost_usd" in row) == ("tool-1", "1", "1.0", False)
    (listed,) = rows("runs", "list", "--tool", "tool-2")[1:]
    assert (listed.startswith("r2 "), listed.endswith(" 2 support")) == (True, True)
    assert "Agent support 2" in rows("runs", "show", "r2")


def test_a_spend_threshold_is_set_and_removed_in_the_service_that_adds_up_spend(operator):
    for given, stored in (("12.50", "12.50"), ("off", "")):
        shown = json.loads(operator.cli("tenants", "set", "--daily-spend-threshold", given, "--json").stdout)
        assert shown["trajectory"].get("daily_spend_threshold", "") == stored
