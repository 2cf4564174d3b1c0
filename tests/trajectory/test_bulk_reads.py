"""The reads of many runs or steps return what the single reads do, and commands use them to make few calls."""

import json

import pytest

import wakeline
from tests.support.call_counts import counting_calls
from tests.support.trace_builders import step_id
from tests.support.waiting import eventually
from tests.trajectory.run_builders import ENDED, at, step
from wakeline.history.v1.service_pb2 import CreateSessionRequest, DeleteSessionRequest
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline.trajectory.v1.feedback_pb2 import BatchListFeedbackRequest
from wakeline_cli.paging import pages
from wakeline_trajectory.usecases.read_step_texts import CHUNK_BYTES, MAX_SPAN_BYTES_PER_PAGE


def steps_of(caller, *run_ids, page_size=1000):
    listed = pages(caller.rpc.BatchListSteps, pb.BatchListStepsRequest(run_ids=run_ids, page_size=page_size))
    return [(each.run_id, each.step) for page in listed for each in page.steps]


def feedback_on(caller, *run_ids, page_size=1000):
    request = BatchListFeedbackRequest(run_ids=run_ids, page_size=page_size)
    listed = pages(caller.client.feedback.BatchListFeedback, request)
    return [(each.run_id, each.name, each.comment) for page in listed for each in page.feedback]


def text_pages(caller, run_id, step_ids, part):
    request = pb.ListStepTextsRequest(run_id=run_id, step_ids=step_ids, part=f"STEP_PART_{part}", page_size=1000)
    return list(pages(caller.rpc.ListStepTexts, request))


def texts_of(*arguments):
    return {each.step_id: None if each.too_large else each.text for p in text_pages(*arguments) for each in p.texts}


def chat(trace, number, question="Why?", parent=1):
    def messages(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    said = {"input": messages("user", question), "output": messages("assistant", f"Reply {number}.")}
    return trace.chat(number, parent, {f"gen_ai.{key}.messages": value for key, value in said.items()})


@pytest.mark.parametrize("page_size", [1, 2, 1000])
def test_several_runs_are_listed_in_the_order_asked_without_anothers(author, endpoints_for, page_size):
    colleague = endpoints_for("colleague")
    for caller, run_id, start in ((author, "late", 9), (author, "early", 0), (colleague, "theirs", 5)):
        caller.record({"steps": [step(name, run_id, start + (name == "a")) for name in "abc"]}, run_id=run_id)
        for name in "yx":
            caller.client.add_feedback(run_id, name, True, comment=run_id)

    asked, mine = ("late", "theirs", "missing", "early", "late"), ("late", "early")
    assert steps_of(author, *asked, page_size=page_size) == [(r, each) for r in mine for each in author.steps(r)]
    assert feedback_on(author, *asked, page_size=page_size) == [(r, name, r) for r in mine for name in "yx"]


def test_a_run_that_is_deleted_between_pages_shifts_no_other(author):
    for run_id in "abc":
        author.record({"steps": [step("1"), step("2")]}, run_id=run_id)
    request = pb.BatchListStepsRequest(run_ids="abc", page_size=3)
    request.page_token = author.rpc.BatchListSteps(request).next_page_token
    author.delete("a")
    assert [each.run_id + each.step.step_id for each in author.rpc.BatchListSteps(request).steps] == ["b2", "c1", "c2"]


def test_a_withheld_span_is_withheld_in_bulk_too(author, operator, trace):
    operator.export(trace.agent(2, 1, {"user.id": "author"}), chat(trace, 3, parent=2), chat(trace, 5, parent=4))
    listed = [each for _, each in steps_of(author, trace.id)]
    assert (listed, [each.withheld for each in listed]) == (author.steps(trace.id), [False, False, True])
    for part in ("OUTPUT", "MESSAGES", "REPLY", "SPAN"):
        near, far = texts_of(author, trace.id, [step_id(3), step_id(5)], part).values()
        assert (near.encode(), bool(near), far) == (author.read(trace.id, step_id(3), part), True, "")
        assert texts_of(operator, trace.id, [step_id(5)], part)[step_id(5)]


def test_an_erased_run_has_no_text_in_bulk_either(tenant, author):
    tenant.member().history.CreateSession(CreateSessionRequest(session_id="chat"))
    for run_id, session_id in (("erased", "chat"), ("kept", "")):
        author.record({"session_id": session_id, "steps": [step("1", "words")]}, run_id=run_id)
        author.client.add_feedback(run_id, "helpful", True, comment="words")
    tenant.member().history.DeleteSession(DeleteSessionRequest(session_id="chat"))
    eventually(lambda: author.run("erased").erased)

    assert [each.input.text for _, each in steps_of(author, "erased", "kept")] == ["", "words"]
    assert [comment for _, _, comment in feedback_on(author, "erased", "kept")] == ["", "words"]
    with pytest.raises(wakeline.FailedPrecondition, match="erased"):
        texts_of(author, "erased", ["1"], "INPUT")


def test_pages_stay_within_a_mebibyte_and_the_client_streams_what_is_too_large(author):
    texts = {f"{n:02}": f"{n:02}é" * 5000 for n in range(80)} | {"x": "x" * CHUNK_BYTES, "y": "y" * (CHUNK_BYTES + 1)}
    run_id = author.record({"steps": [step(name, text) for name, text in texts.items()]}, run_id="r" * 256).run_id

    assert texts_of(author, run_id, [*texts, "missing"], "INPUT") == texts | {"y": None}
    previews = pages(author.rpc.BatchListSteps, pb.BatchListStepsRequest(run_ids=[run_id], page_size=1000))
    assert max(page.ByteSize() for page in (*previews, *text_pages(author, run_id, texts, "INPUT"))) <= 2**20
    assert {each.step_id: each.input.text for each in author.client.explain.run(run_id, whole=True).steps} == texts


def test_a_page_of_short_replies_ends_before_it_loads_too_many_long_spans(author, trace):
    for number in (2, 3, 4):
        author.export(chat(trace, number, "x" * (MAX_SPAN_BYTES_PER_PAGE * 2 // 5), parent=0))
    asked = (author, trace.id, [step_id(number) for number in (2, 3, 4)])
    assert [len(page.texts) for page in text_pages(*asked, "REPLY")] == [2, 1]
    assert set(texts_of(*asked, "MESSAGES").values()) == {None}


def test_exporting_a_trace_makes_a_call_for_each_thousand_replies(platform, author, trace):
    author.export(trace.agent(1), *(chat(trace, number) for number in range(2, 1003)))
    with counting_calls(platform, "trajectory") as calls:
        exported = json.loads(author.cli("runs", "export", trace.id).stdout)
    said = [each["message"] for each in exported["steps"] if each["source"] == "agent"]
    assert said == [f"Reply {number}." for number in range(2, 1003)]
    assert (calls["ListStepTexts"], calls["ReadStep"]) == (2, 1)


def test_exporting_a_record_reads_its_calls_messages_together(platform, author):
    asked = {f"{n:02}": json.dumps([{"role": "user", "content": str(n)}]) for n in range(30)}
    common = {"kind": "STEP_KIND_MODEL_CALL", "start_time": at()}
    steps = [{"step_id": name, "messages": {"text": text}, **common} for name, text in asked.items()]
    author.record({"start_time": at(), "steps": [step("prompt"), *steps], **ENDED})
    with counting_calls(platform, "trajectory") as calls:
        lines = map(json.loads, author.cli("runs", "export", "r", "--record").stdout.splitlines())
    exported = [each for line in lines for each in line.get("run", {}).get("steps", ()) if "messages" in each]
    assert {each["step_id"]: each["messages"]["text"] for each in exported} == asked
    assert (calls["ListStepTexts"], calls["ReadStep"]) == (1, 0)


def test_explaining_a_call_reads_its_run_and_its_steps_once(platform, author, trace):
    author.export(trace.agent(1), chat(trace, 2))
    with counting_calls(platform, "trajectory") as calls:
        assert "Reply 2." in author.cli("why", trace.id, "--call", "1").stdout
    assert (calls["GetRun"], calls["ListSteps"], calls["GetStep"]) == (1, 1, 0)
