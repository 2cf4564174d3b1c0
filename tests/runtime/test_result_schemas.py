"""A turn's answer is validated against its result schema, and repaired."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pydantic
import pytest

import wakeline
from tests.support.executors import bubblewrap_or_skip
from tests.support.launch_executions import Held, restart_runtime
from tests.support.scripted_model import API_NAMES, Say
from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.history.v1.service_pb2 import DeleteSessionRequest
from wakeline.runtime.v1 import service_pb2 as pb
from wakeline.trajectory.v1.service_pb2 import ListStepsRequest
from wakeline_runtime.results.answer_format import json_text
from wakeline_runtime.results.validation_process import problems_of

TOTAL = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}


class Refund(pydantic.BaseModel):
    amount: Decimal
    due: date
    parts: list["Refund"] = []

    @pydantic.field_validator("amount")
    @classmethod
    def _is_not_thirteen(cls, amount):
        assert amount != 13
        return amount


def replies(*texts):
    remaining = iter(texts)
    return lambda request: Say(next(remaining))


@pytest.mark.parametrize("api", API_NAMES)
def test_an_answer_is_repaired_and_each_repair_is_recorded(agents, model, api):
    model.answer = replies("Three.", '{"total": "3"}', 'Here it is:\n```json\n{"total": 3}\n```')

    done = agents.client.run("clerk", "Add.", result_schema=TOTAL, settings=pb.LaunchSettings(model=f"{api}:scripted"))

    assert (done.result, done.usage.model_calls, done.usage.structural_repairs) == ({"total": 3}, 3, 2)
    assert '"required":["total"]' in "".join(model.requests[0].user_texts)
    steps = agents.client.trajectory.ListSteps(ListStepsRequest(run_id=done.run_id)).steps
    first, second = (step.output.text for step in steps if step.name == "reminder")
    assert "not one valid JSON value" in first
    assert 'At $.total: "3" is not of type "integer"' in second
    assert agents.client.prompt(done.execution_id, done.run_id) == "Add."


def test_an_answer_that_stays_invalid_fails_the_turn_by_name(agents, model):
    model.answer = lambda request: Say("{}")
    with pytest.raises(wakeline.TurnFailed, match='"total" is a required property') as caught:
        agents.client.run("clerk", "Add.", result_schema=TOTAL)
    assert (caught.value.reason, caught.value.run.answer, len(model.requests)) == ("RESULT_INVALID", "{}", 4)


def test_a_pydantic_model_is_the_schema_and_the_type_of_the_result(agents, model):
    part = {"amount": 1, "due": "2026-03-01"}
    answers = ({**part, "due": "tomorrow"}, {**part, "amount": "2.50", "parts": [part]}, {**part, "amount": 13})
    model.answer = replies(*map(json.dumps, answers))

    done = agents.client.run("clerk", "Refund.", result_schema=Refund)

    assert done.result == Refund(amount=Decimal("2.50"), due=date(2026, 3, 1), parts=[Refund(**part)])
    with pytest.raises(wakeline.TurnFailed, match="the Pydantic model refuses it") as caught:
        agents.client.run("clerk", "Refund.", result_schema=Refund)
    assert caught.value.reason == "RESULT_INVALID"


def test_a_schema_holds_for_its_own_turn_only_and_is_erased_with_the_session(agents, tenant, model):
    model.answer = replies("Words.", "More words.", '{"total": 1}', "Words again.")
    launched = agents.launch()
    second = pb.ResumeRequest(execution_id=launched.execution_id, input_id="2", result_schema=json.dumps(TOTAL))
    outcome, _ = agents.runtime.Run(pb.RunRequest(resume=second))
    third = agents.resume(launched, "Thanks.")

    def result(run_id):
        request = pb.ReadTurnTextRequest(execution_id=launched.execution_id, run_id=run_id, text="TURN_TEXT_RESULT")
        return "".join(each.text for each in agents.runtime.ReadTurnText(request))

    assert agents.idle(launched).last_answer == "Words again."
    assert (outcome.result, result(outcome.run_id), result(third)) == ('{"total": 1}', '{"total": 1}', "")
    second.result_schema = "{}"
    with pytest.raises(wakeline.AlreadyExists):
        agents.runtime.Resume(second)
    agents.client.history.DeleteSession(DeleteSessionRequest(session_id=launched.session_id))
    kept = "SELECT 1 FROM runtime.runs WHERE tenant_id = $1 AND result_schema <> ''"
    eventually(lambda: not sql(tenant.platform.status().postgres.url, kept, tenant.name))


@pytest.mark.slow
def test_a_repair_goes_on_after_a_crash(agents, model, platform):
    held = Held(lambda request: Say('{"total": 3}'))
    model.answer = lambda request: held(request) if len(request.user_texts) > 1 else Say("Three.")
    with ThreadPoolExecutor() as threads:
        running = threads.submit(agents.client.run, "clerk", "Add.", result_schema=TOTAL, timeout=120)
        eventually(lambda: held.waiting)
        restart_runtime(platform)
        held.release.set()
        assert running.result().result == {"total": 3}


@pytest.mark.parametrize("profile", ["outsider", "forgetful"])
def test_an_outside_agent_is_asked_to_repair_its_answer(agents, profile):
    bubblewrap_or_skip()
    # After its script, the agent answers with a JSON object that holds the prompt that it got.
    done = agents.client.run(profile, '[["say", "Words."]]', result_schema={"required": ["prompt"], "type": "object"})

    texts = [block["text"] for block in done.result["prompt"]]
    assert "does not match the JSON Schema" in texts[-1]
    assert any('"required":["prompt"]' in text for text in texts) == (profile == "forgetful")
    assert (done.usage.model_calls, done.usage.structural_repairs) == (2, 1)


def test_an_outside_agents_repairs_are_bounded(agents):
    bubblewrap_or_skip()
    with pytest.raises(wakeline.TurnFailed) as caught:
        agents.client.run("outsider", "Add.", result_schema=TOTAL)
    assert (caught.value.reason, caught.value.run.usage.structural_repairs) == ("RESULT_INVALID", 3)


def test_a_bad_schema_is_refused_at_once_and_nothing_is_fetched(agents, model, tmp_path):
    launched, file = agents.launch(), tmp_path / "schema.json"
    agents.idle(launched)
    file.write_text("{}")
    for schema, fault in {
        json.dumps({"$ref": model.base_url("responses")}): "may refer only to its own parts",
        json.dumps({"$defs": {"unused": {"$ref": file.as_uri()}}}): "may refer only to its own parts",
        '{"properties": {"a": {"type": "text"}}}': r"not a valid JSON Schema at \$.properties.a.type",
        json.dumps({"description": "x" * 2**16}): "the limit is 65,536",
    }.items():
        with pytest.raises(wakeline.InvalidArgument, match=fault):
            agents.launch(result_schema=schema)
        with pytest.raises(wakeline.InvalidArgument, match=fault):
            agents.runtime.Resume(
                pb.ResumeRequest(execution_id=launched.execution_id, input_id="2", result_schema=schema)
            )
    assert (agents.get(launched).run_count, len(model.requests)) == (1, 1)


def test_a_schema_that_takes_exponential_time_fails_its_own_turn_and_holds_up_no_other(agents, tenant, model):
    levels = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    schema = {"$ref": "#/$defs/d0", "$defs": {**levels, "d60": {"type": "string"}}}
    model.answer = lambda request: Say('{"total": 3}')
    with ThreadPoolExecutor() as threads:
        costly = threads.submit(agents.client.run, "clerk", "Add.", result_schema=schema, timeout=120)
        eventually(lambda: model.requests)
        assert tenant.member("sam").run("clerk", "Add.", result_schema=TOTAL).result == {"total": 3}
        assert costly.exception().reason == "RESULT_SCHEMA_TOO_COSTLY"


def test_a_pattern_that_would_backtrack_is_matched_quickly():
    began = time.process_time()
    (problem,) = problems_of('{"pattern": "^(a+)+$"}', json.dumps("a" * 5000 + "!"))
    assert (len(problem) < 400, problem.endswith('does not match "^(a+)+$".')) == (True, True)
    assert time.process_time() - began < 1


@pytest.mark.parametrize("schema", ["{", "[]", '{"pattern": "("}', '{"$ref": "#/$defs/no"}', '{"a": NaN}', "[" * 9000])
def test_a_malformed_schema_has_a_problem(schema):
    assert len(problems_of(schema, None)) == 1


@pytest.mark.parametrize("result", ["", "NaN", "1e999", '"\\ud800"', '{"a": 1, "a": 2}', "{} {}", "[" * 9000])
def test_json_that_parsers_disagree_about_is_no_result(result):
    (problem,) = problems_of("{}", result)
    assert "not one valid JSON value" in problem


@pytest.mark.parametrize(
    "answer", [" [1]\n", "```\n[1]\n```", "```py\nx\n```\nSo:\r\n```json\r\n[1]\r\n```\r\nDone.", "```json\n[1]"]
)
def test_the_result_is_the_last_fenced_block_or_the_whole_answer(answer):
    assert json_text(answer) == "[1]"
    assert json_text('{"code": "```py\\nx\\n```"}') == '{"code": "```py\\nx\\n```"}'
