import pytest

from wakeline.history.v1.service_pb2 import CreateSessionRequest, ListEntriesRequest
from wakeline.publisher.v1.assessment_pb2 import Assessment
from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.paging import Cursor
from wakeline_chassis.proto_validation import validate

FINDING = {"key": "k", "path": "a.py", "severity": 1, "category": 1, "body": "b"}


def assessment(**fields):
    return Assessment(**{"score": 0, "summary": "s", **fields})


@pytest.mark.parametrize(
    ("at_the_limit", "past_it", "field", "expected"),
    [
        (assessment(summary="🙂" * 24_000), assessment(summary="a" * 24_001), "summary", "limit is 24,000"),
        (assessment(score=5), assessment(score=6), "score", "at most 5"),
        (assessment(score=0), assessment(score=None), "score", "required"),
        (assessment(findings=[FINDING] * 300), assessment(findings=[FINDING] * 301), "findings", "limit is 300"),
        (assessment(), assessment(findings=[FINDING, FINDING | {"severity": 9}]), "findings[1].severity", "unknown"),
        (CreateSessionRequest(session_id="é" * 128), CreateSessionRequest(session_id="é" * 129), "session_id", "256"),
        (CreateSessionRequest(session_id="a b"), CreateSessionRequest(session_id="a\0"), "session_id", "control"),
        (
            CreateSessionRequest(session_id="s", labels={"a": "b"}),
            CreateSessionRequest(session_id="s", labels={"\0": "b"}),
            "labels",
            "keys",
        ),
        (ModelCall(call_id="meta/llama:70b"), ModelCall(call_id="https://example.com"), "call_id", "without //"),
        (ModelCall(call_id="c"), ModelCall(call_id="c", start_time={"seconds": 2**60}), "start_time", "9999"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_limit_is_inclusive_and_its_refusal_names_it(at_the_limit, past_it, field, expected):
    validate(at_the_limit)
    with pytest.raises(InvalidArgument) as caught:
        validate(past_it)
    assert list(caught.value.fields) == [field]
    assert expected in caught.value.fields[field]


def test_a_page_token_works_only_for_the_request_and_the_tenant_that_got_it():
    token = Cursor(ListEntriesRequest(session_id="s"), "acme").token([7])
    assert Cursor(ListEntriesRequest(session_id="s", page_size=5, page_token=token), "acme").position(int) == [7]
    for tenant, session_id, given in [
        ("other", "s", token),
        ("acme", "t", token),
        ("acme", "s", token[::-1]),
        ("acme", "s", "é\0"),
        ("acme", "s", Cursor(ListEntriesRequest(session_id="s"), "acme").token(["seven"])),
    ]:
        with pytest.raises(InvalidArgument, match="page_token"):
            Cursor(ListEntriesRequest(session_id=session_id, page_token=given), tenant).position(int)
