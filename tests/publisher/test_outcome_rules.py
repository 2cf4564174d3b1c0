"""The rules, which do no I/O, for what repeats a rejected finding, who may reject one, and when code has changed."""

from dataclasses import replace

import pytest

from tests.publisher.test_rendering import TASK
from wakeline._scores import without_findings
from wakeline.publisher.v1.assessment_pb2 import Assessment, Finding
from wakeline.publisher.v1.policy_pb2 import Policy
from wakeline_github_publisher.entities.pull_request import Person
from wakeline_github_publisher.entities.review_thread import Discussion, ReviewThread
from wakeline_github_publisher.outcomes.code_changes import has_changed
from wakeline_github_publisher.outcomes.rejections import Rejections
from wakeline_github_publisher.publishing import rendering

AUTHOR, MAINTAINER, ANOTHER = (Person(login, number, is_bot=False) for number, login in enumerate("abc", 1))
WORDS = "The total is rounded before the tax is added."
REJECTED = {"key": "rounding", "path": "a.py", "line": 10, "severity": 2, "category": 1, "body": WORDS}
REWORDED = "Cents get lost, since tax comes after rounding up each price."
UNRELATED = "An empty basket divides by zero."


def thread(finding=REJECTED, task=TASK, comment_id=1, **fields):
    body = rendering.finding_comment(task, Finding(**finding, suggestion="x"), rendering.Links("https://console"))
    plain = {"is_on_base": False, "start_line": 0, "line": 10, "code": "  total()", "is_outdated": False}
    people = {"is_resolved": False, "resolved_by": None, "thumbs_up": [], "thumbs_down": [MAINTAINER]}
    return ReviewThread("node", comment_id, "url", body, "a.py", can_silence=True, **plain | people | fields)


def is_withheld(threads, score=3, policy=None, **fields):
    task = replace(TASK, policy=Policy(**{"passing_score": 5} | (policy or {})))
    rejections = Rejections(task, Discussion("head", True, AUTHOR.account_id, threads), is_job=False)
    return bool(rejections.repeated_in(Assessment(score=score, findings=[REJECTED | fields]), {}))


def test_a_finding_is_read_back_from_its_comment():
    assert thread().finding() == Finding(**REJECTED | {"key": ""}, side="SIDE_HEAD", quote="  total()")


@pytest.mark.parametrize(
    ("fields", "is_outdated", "if_blocking", "if_not"),
    [
        ({}, False, True, True),
        ({"key": "new", "body": REWORDED}, False, True, True),
        ({"key": "new", "category": 2}, False, True, True),
        ({"key": "new", "line": 90, "body": REWORDED, "quote": "total()"}, True, True, True),
        ({"path": "renamed.py", "quote": "total()"}, True, True, True),
        # The same words, but other code.
        ({"line": 90}, False, False, True),
        ({"key": "new", "line": 12}, False, False, True),
        ({"key": "new", "start_line": 10, "line": 11}, False, False, True),
        ({"quote": "total(user_input)"}, True, False, True),
        ({"key": "new", "quote": "steal()\ntotal()"}, True, False, True),
        ({"key": "new", "line": 90}, False, False, False),
        ({"path": "b.py"}, False, False, False),
        ({"key": "new", "path": "b.py", "quote": "total()"}, True, False, False),
        # Another fault, whatever its key and place.
        ({"body": UNRELATED}, False, False, False),
        ({"line": 90, "body": UNRELATED}, False, False, False),
        ({"key": "new", "body": UNRELATED}, False, False, False),
        ({"key": "new", "body": UNRELATED, "quote": "total()"}, True, False, False),
        ({"key": "new", "body": REWORDED, "category": 2}, False, False, False),
        ({"severity": 3}, False, False, False),
    ],
)
def test_a_repeat_is_told_from_another_fault(fields, is_outdated, if_blocking, if_not):
    threads = [thread(is_outdated=is_outdated)]
    assert [is_withheld(threads, policy={"passing_score": each}, **fields) for each in (5, 3)] == [if_blocking, if_not]


@pytest.mark.parametrize(("quote", "expected"), [("total()", True), ("inserted()", False)])
def test_a_rejected_range_does_not_cover_a_line_inserted_into_it(quote, expected):
    assert is_withheld([thread(start_line=9, line=11, code="a()\n  total()")], quote=quote) == expected


@pytest.mark.parametrize(("score", "expected"), [(2, 2), (3, 3), (4, 5)])
def test_leaving_out_a_remark_lifts_only_a_score_that_the_remark_explains(score, expected):
    assessment = Assessment(score=score, findings=[REJECTED | {"severity": 1}])
    assert without_findings(assessment, {"rounding"}).score == expected


def test_a_rejection_hides_neither_a_neighbour_with_a_thread_nor_another_reviewers_finding():
    assert not is_withheld(
        [thread(), thread(REJECTED | {"key": "neighbour"}, comment_id=2, thumbs_down=[])], key="neighbour"
    )
    assert not is_withheld([thread(task=replace(TASK, reviewer="another"))])


@pytest.mark.parametrize(
    ("people", "expected"),
    [
        ({"thumbs_up": [ANOTHER]}, False),
        ({"thumbs_up": [AUTHOR]}, True),
        ({"thumbs_up": [ANOTHER], "thumbs_down": [MAINTAINER, AUTHOR]}, False),
        ({"thumbs_down": [], "resolved_by": MAINTAINER}, True),
        ({"thumbs_down": [], "resolved_by": MAINTAINER, "thumbs_up": [ANOTHER]}, False),
        ({"thumbs_down": [], "resolved_by": MAINTAINER, "is_outdated": True}, False),
    ],
)
def test_maintainers_decide_a_blocking_finding_by_majority(people, expected):
    assert is_withheld([thread(**people)]) == expected


@pytest.mark.parametrize(
    ("review", "expected"),
    [
        ({}, False),
        ({"policy": {"passing_score": 3}}, True),
        ({"policy": {"passing_score": 3}, "score": 2}, False),
        ({"policy": {"passing_score": 3}, "severity": 3}, False),
        ({"policy": {"advisory": True}}, True),
        ({"policy": {"advisory": True}, "severity": 3}, False),
        ({"severity": 1, "score": 5}, True),
        ({"severity": 1, "score": 4}, False),
    ],
)
def test_an_author_silences_only_what_cannot_block_the_merge(review, expected):
    assert is_withheld([thread(thumbs_down=[AUTHOR])], **review) == expected


@pytest.mark.parametrize(
    ("code", "text", "expected"),
    [
        ("a\nb", "new\na\r\nb  \n", False),
        ("a\nb", "a\nguard\nb\n", True),
        ("a\nb", None, True),
        ('key = "[redacted]"', 'key = "hunter2hunter2"\n', False),
        ('key = "[redacted]"', "key = os.environ[name]\n", True),
        ("x" * 160, "x" * 500, False),
        ("", "anything", False),
    ],
)
def test_code_is_compared_as_it_was_stored(code, text, expected):
    assert has_changed(Finding(quote=code), text) == expected
