"""The built-in reviewer on a change that fits in one request."""

import json

import pytest

from tests.runtime.review_scripts import (
    BASE,
    BROKEN_CALLER,
    IN_DIFF,
    NEW_PARAMETER,
    assessment_of,
    change,
    children_of,
    submit,
)
from tests.support.cli_runner import Shell
from tests.support.git_repositories import Repository
from tests.support.launch_executions import Held, in_order
from tests.support.scripted_model import Fail, Say
from tests.support.waiting import eventually
from wakeline.publisher.v1.task_pb2 import TASK_STATUS_CANCELLED, TASK_STATUS_COMPLETED, TASK_STATUS_FAILED
from wakeline_sandbox.changes import snapshot


@pytest.fixture
def open_pull(tenant, tmp_path):
    def open_pull(profile="critic", files=NEW_PARAMETER, base=BASE, **policy):
        return tenant.connect(profile, **policy).open(change(tmp_path, files, base))

    return open_pull


def test_a_small_change_takes_one_model_call_which_can_be_rebuilt(tenant, model, open_pull):
    model.answer = held = Held(in_order(submit(IN_DIFF)))
    pull = open_pull()
    eventually(lambda: held.waiting and tenant.sandbox.published(pull).checks)
    assert [check.status for check in tenant.sandbox.published(pull).checks] == ["in_progress"]
    held.release.set()
    task = tenant.completed(pull)
    run, execution = tenant.run(task), tenant.execution(task)

    (request,) = model.requests
    (text,) = request.user_texts
    assert "## shop/prices.py\n-1|def total(items):\n" in text
    assert "\n+1|def total(items, tax):\n" in text
    assert (run.model_calls, execution.last_answer) == (1, "The review is published.")
    assert tenant.operator.answer(execution.execution_id) == execution.last_answer
    prompt = tenant.operator.prompt(execution.execution_id, run.run_id)
    assert (prompt.startswith("Review pull request"), text.endswith(prompt)) == (True, True)

    step, assessment = tenant.operator.explain.review_step(run.run_id), assessment_of(tenant, task)
    sent = tenant.operator.explain.input(run.run_id, step.step_id)
    assert (sent.is_exact, sent.body) == (True, request.body)
    assert (assessment.complete, assessment.coverage.reviewed_paths) == (True, ["shop/prices.py"])
    assert [(each.origin.run_id, each.origin.call_id) for each in assessment.findings] == [(run.run_id, step.call_id)]


def test_the_fixed_part_of_a_request_is_small_and_has_only_the_tools_that_a_review_needs(tenant, model, open_pull):
    model.answer = in_order(submit())
    tenant.completed(open_pull())
    (request,) = model.requests
    assert set(request.tool_names) == {"read_file", "search_repository", "list_folder", "submit_review"}
    assert len(json.dumps(request.body, separators=(",", ":"))) / 4 < 1200


def test_the_repositorys_rules_come_first_so_that_its_reviews_share_a_cached_prefix(tenant, model, open_pull):
    model.answer = in_order(submit())
    tenant.completed(open_pull(base=BASE | {"AGENTS.md": "Money is in cents.\n"}))
    assert model.requests[0].user_texts[0].startswith("# The repository's rules\n## AGENTS.md\n> Money is in cents.\n")


def test_anthropic_is_told_to_cache_the_rules_by_themselves(tenant, model, open_pull):
    model.answer = in_order(Say(calls=[("list_folder", {})]), submit())
    tenant.completed(open_pull("caching-critic", base=BASE | {"AGENTS.md": "Money is in cents.\n"}))
    for request in model.requests:
        rules, pull_request, _ = request.body["messages"][0]["content"]
        assert ("cache_control" in rules, "cache_control" in pull_request) == (True, False)
        assert json.dumps(request.body).count("cache_control") <= 4


def test_a_broken_caller_is_confirmed_with_one_round_of_reads(tenant, model, open_pull):
    reads = [("read_file", {"path": "shop/cart.py", "start_line": 4, "end_line": 5}), ("list_folder", {"path": "shop"})]
    model.answer = in_order(Say(calls=reads), submit(BROKEN_CALLER))
    task = tenant.completed(open_pull())
    first, second = model.requests
    assert "shop/cart.py:5|return total(cart.items)" in first.user_texts[0]
    assert second.tool_results[0].endswith("4\tdef checkout(cart):\n5\t    return total(cart.items)")
    assert [(each.path, each.outside_diff) for each in assessment_of(tenant, task).findings] == [("shop/cart.py", True)]


def test_why_shows_a_caller_that_the_model_saw_only_among_the_uses(tenant, model, open_pull):
    model.answer = in_order(submit(BROKEN_CALLER))
    run = tenant.run(tenant.completed(open_pull()))
    lines = Shell.of(tenant).json("why", run.run_id, "--finding", BROKEN_CALLER["key"])["lines"]
    assert [line["text"] for line in lines if line["flagged"]] == ["- shop/cart.py:5|return total(cart.items)"]


@pytest.mark.parametrize("quote", ["", "def subtotal(items):"])
def test_a_finding_without_a_true_quote_is_sent_back_to_the_model(tenant, model, open_pull, quote):
    model.answer = in_order(submit(IN_DIFF | {"quote": quote}), submit(IN_DIFF | {"line": 2}))
    task = tenant.completed(open_pull())
    assert "quote" in model.requests[1].tool_results[0]
    assert [finding.line for finding in assessment_of(tenant, task).findings] == [1]


def test_a_review_in_words_is_asked_for_again_and_fails_in_the_end(tenant, model, open_pull):
    task = tenant.task(open_pull(), TASK_STATUS_FAILED)
    assert tenant.execution(task).error.reason == "MODEL_NO_REVIEW"


def test_a_new_head_ends_the_review_without_another_model_call(tenant, model, open_pull, tmp_path):
    model.answer = held = Held(in_order(submit()))
    pull = open_pull()
    eventually(lambda: held.waiting)
    Repository(tmp_path).commit({"more.txt": "More.\n"})
    with snapshot(tmp_path) as later:
        tenant.sandbox.push(pull, later, deliver=False)
    held.release.set()
    task = tenant.task(pull, TASK_STATUS_FAILED, TASK_STATUS_CANCELLED)
    assert (task.reason, tenant.execution(task).error.reason, len(model.requests)) == ("stale_head", "STALE_HEAD", 1)


def test_a_follow_up_review_is_shown_the_previous_findings(tenant, model, open_pull, tmp_path):
    model.answer = in_order(submit(IN_DIFF))
    pull = open_pull()
    tenant.completed(pull)
    Repository(tmp_path).commit({"more.txt": "More.\n"})
    with snapshot(tmp_path) as later:
        pull = tenant.sandbox.push(pull, later)
    tenant.completed(pull)
    assert "## tax-rate: error at shop/prices.py:1\n" in model.requests[1].user_texts[0]
    assert sum(len(review.comments) for review in tenant.sandbox.published(pull).reviews) == 1


@pytest.mark.parametrize("is_allowed", [True, False])
def test_a_formal_review_is_offered_and_made_only_where_the_policy_allows_it(tenant, model, open_pull, is_allowed):
    model.answer = in_order(submit(decision="approve"))
    pull = open_pull(allow_approve=is_allowed)
    tenant.execution(tenant.completed(pull))
    (request,) = model.requests
    assert ('"decision"' in json.dumps(request.body["tools"])) == is_allowed
    assert [review.state for review in tenant.sandbox.published(pull).reviews] == ["APPROVED"] * is_allowed


def test_a_question_is_answered_in_one_call_that_sees_the_diff(tenant, model, open_pull):
    model.answer = in_order(submit())
    pull = open_pull()
    tenant.completed(pull)
    model.answer = in_order(Say(calls=[("comment", {"body": "It is a factor."})]))
    tenant.sandbox.comment(pull, f"@{tenant.sandbox.app().slug} what is tax?", deliver=True)
    eventually(lambda: [task.status for task in tenant.tasks(pull)] == [TASK_STATUS_COMPLETED] * 2)
    _, asked = model.requests
    assert ("+1|def total(items, tax):" in asked.user_texts[0], "submit_review" in asked.tool_names) == (True, False)
    assert "It is a factor." in tenant.sandbox.published(pull).comments[-1].body


def test_a_profile_with_its_own_instructions_may_go_on_after_it_submits(tenant, model, open_pull):
    model.answer = in_order(submit(), Say(calls=[("comment", {"key": "thanks", "body": "Thank you."})]))
    pull = open_pull("opinionated")
    assert tenant.execution(tenant.completed(pull)).last_answer == "Done."
    assert "+1|def total(items, tax):" in model.requests[0].user_texts[0]
    assert "Thank you." in tenant.sandbox.published(pull).comments[-1].body


def test_a_policy_that_denies_reading_the_pull_request_keeps_the_diff_from_the_model(tenant, model, open_pull):
    task = tenant.task(open_pull(tools={"read_pull_request": "TOOL_RULE_REQUIRE_APPROVAL"}), TASK_STATUS_FAILED)
    tenant.execution(task)
    assert "total" not in model.requests[0].user_texts[0]
    assert {"read_pull_request", "begin_review"} <= set(model.requests[0].tool_names)


def test_a_diff_that_had_to_be_cut_is_not_reported_as_reviewed(tenant, model, open_pull):
    def answer(request):
        return submit() if "[The rest was cut.]" in request.user_texts[0] else Fail(400, "context_length_exceeded")

    model.answer = answer
    assessment = assessment_of(tenant, tenant.completed(open_pull(files={"long.txt": "A line of text.\n" * 3000})))
    assert (assessment.complete, assessment.coverage.omitted_paths) == (False, ["long.txt"])
    assert "context is too small" in assessment.coverage.limitations[0]


def second_pass(reply):
    first = Say("A private thought.", calls=submit(IN_DIFF | {"severity": "warning"}, BROKEN_CALLER).calls)
    return lambda request: reply if "submit_verdicts" in request.tool_names else first


def test_a_second_pass_drops_what_it_refutes_without_seeing_the_first_passs_reasoning(tenant, model, open_pull):
    verdicts = [
        {"key": "tax-rate", "holds": True},
        {"key": "missing-tax", "reason": "It has a default.", "holds": False},
    ]
    model.answer = second_pass(Say(calls=[("submit_verdicts", {"verdicts": verdicts})]))
    task = tenant.completed(open_pull("skeptic"))
    assessment, (child,) = assessment_of(tenant, task), children_of(tenant, task.run_id)
    assert ([finding.key for finding in assessment.findings], assessment.score) == (["tax-rate"], 3)
    assert (assessment.rationale, child.model_calls) == ("A second pass refuted 1 of 2 findings.", 1)
    checked = json.dumps(model.requests[1].body)
    assert ("+1|def total(items, tax):" in checked, "A private thought." in checked) == (True, False)


def test_findings_are_kept_if_the_second_pass_fails(tenant, model, open_pull):
    model.answer = second_pass(Fail(401))
    assessment = assessment_of(tenant, tenant.completed(open_pull("skeptic")))
    assert (len(assessment.findings), assessment.complete) == (2, True)
    assert assessment.coverage.limitations == [
        "Some findings had no second pass, because a child run ended early (`MODEL_UNAUTHORIZED`)."
    ]
