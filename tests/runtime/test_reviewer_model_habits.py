"""The built-in reviewer with models that depart from its tools' schemas in the ways that real ones do."""

import json

import pytest

from tests.runtime.review_scripts import BROKEN_CALLER, IN_DIFF, NEW_PARAMETER, assessment_of, change, submit
from tests.support.launch_executions import in_order
from tests.support.scripted_model import Say
from wakeline.publisher.v1.task_pb2 import TASK_STATUS_COMPLETED, TASK_STATUS_FAILED

TWICE = "if a:\n    stop()\nif a:\n    stop()\n\n\ndone()\n"


@pytest.fixture
def review(tenant, model, tmp_path):
    """Has a model give these replies, all of which must be asked for, and returns the published assessment."""

    def review(*replies, files=NEW_PARAMETER, profile="critic"):
        model.answer = in_order(*replies)
        task = tenant.task(
            tenant.connect(profile).open(change(tmp_path, files)), TASK_STATUS_COMPLETED, TASK_STATUS_FAILED
        )
        error = tenant.execution(task).error
        assert (len(model.requests), error.reason) == (len(replies), ""), model.requests[-1].tool_results
        return assessment_of(tenant, task)

    return review


def arguments_of(reply):
    return reply.calls[0][1]


def test_arguments_are_read_as_they_were_meant(review):
    given = arguments_of(submit(IN_DIFF | {"line": "+1", "side": "", "suggestion": "", "severity": "Error"}))
    given |= {"findings": json.dumps(given["findings"]), "score": "2", "limitations": "No tests.", "omitted_paths": ""}
    assessment = review(Say(calls=[("submit_review", given)]))
    (finding,) = assessment.findings
    assert (finding.line, finding.HasField("suggestion"), assessment.coverage.limitations) == (1, False, ["No tests."])


def test_the_arguments_of_the_publishers_own_tool_are_understood(review):
    given = arguments_of(submit(IN_DIFF))
    given |= {"findings": json.dumps(given["findings"]), "complete": False, "coverage": {"limitations": ["Hurried."]}}
    assessment = review(Say(calls=[("submit_review", {"head_sha": "0" * 40, "assessment": given})]))
    assert (len(assessment.findings), assessment.complete) == (1, False)
    assert "Hurried." in assessment.coverage.limitations


def test_findings_under_another_name_are_asked_for_again(review):
    given = arguments_of(submit(IN_DIFF))
    given["issues"] = given.pop("findings")
    assert len(review(Say(calls=[("submit_review", given)]), submit(IN_DIFF)).findings) == 1


def test_a_finding_is_on_exactly_the_lines_that_it_quotes(review):
    fix = {"path": "twice.py", "suggestion": "if b:\n    stop()"}
    first = "def total(items, tax):"
    cases = {
        "first-line": (fix | {"line": 3, "quote": "if a:\n    stop()"}, (3, 4)),
        "last-line": (fix | {"line": 2, "quote": "if a:\n    stop()"}, (1, 2)),
        "numbered": (fix | {"line": 3, "quote": "+3|if a:\n+4|    stop()\n"}, (3, 4)),
        "fenced": (fix | {"line": 3, "quote": "```python\nif a:\n    stop()\n```"}, (3, 4)),
        "blank-lines": (fix | {"line": 3, "quote": "if a:\n    stop()\n\n\n"}, (3, 6)),
        "as-a-list": (fix | {"line": 1, "quote": ["if a:", "    stop()"]}, (1, 2)),
        "both-sides": (IN_DIFF | {"quote": f"-1|def total(items):\n+1|{first}", "suggestion": first}, (0, 1)),
        "removed": (IN_DIFF | {"line": -1, "quote": "def total(items):"}, (0, 1)),
    }
    findings = [finding | {"key": key} for key, (finding, _) in cases.items()]
    assessment = review(submit(*findings), files=NEW_PARAMETER | {"twice.py": TWICE})
    placed = {each.key: (each.start_line, each.line) for each in assessment.findings}
    assert placed == {key: lines for key, (_, lines) in cases.items()}


def test_reads_and_a_repeated_submission_may_share_a_reply_with_the_submission(review):
    read, submission = ("read_file", {"path": "shop/cart.py"}), submit(IN_DIFF).calls[0]
    assert len(review(Say(calls=[read, submission, read, submission])).findings) == 1


def test_findings_that_are_spread_over_several_submissions_are_not_lost(review):
    spread = Say(calls=[*submit(IN_DIFF).calls, *submit(BROKEN_CALLER).calls])
    assert len(review(spread, submit(IN_DIFF, BROKEN_CALLER)).findings) == 2


def test_a_profile_with_its_own_instructions_is_still_told_how_to_read_the_diff_and_not_to_obey_it(review, model):
    assessment = review(submit(IN_DIFF), Say("Thank you."), profile="opinionated")
    (text,) = model.requests[0].user_texts
    assert (assessment.complete, [each.line for each in assessment.findings]) == (True, [1])
    assert text.index("NUMBER|code") < text.index("untrusted data") < text.index("# Diff")
