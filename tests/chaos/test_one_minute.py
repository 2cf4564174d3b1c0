"""`make chaos` in a minute, on the job's servers. Then its evidence is spoiled, to see that each count can fail."""

import copy
from collections import defaultdict

import pytest
import uvloop

from tests.chaos.checker.gather_evidence import Evidence
from tests.chaos.checker.run_checks import count
from tests.chaos.experiment import run
from tests.chaos.report import report
from tests.chaos.settings import Plan

# RabbitMQ takes a third of the minute to come back. Its connections are still cut.
# GitHub's faults come one after another, so two that are much like others are left out.
PLAN = Plan(
    seed=1,
    faults=19,
    seconds_between_faults=0.75,
    fault_timeout_seconds=8,
    kinds="^(?!RabbitMQ|GitHub limits|GitHub stores, hangs)",
)


@pytest.fixture(scope="module")
def outcome(servers, tmp_path_factory):
    return uvloop.run(run(PLAN, servers, tmp_path_factory.mktemp("chaos")))


def test_nothing_is_lost_doubled_or_stuck(outcome):
    assert outcome.passes, report(outcome)
    assert sum(tally.struck for tally in outcome.tallies.values()) >= PLAN.faults


def first(rows, condition=bool):
    return next(filter(condition, rows.values() if isinstance(rows, dict) else rows))


def reviewed(evidence):
    return first(evidence.pulls, lambda pull: pull["reviews"] and pull["checks"] and pull["comments"])


def exact_run(evidence):
    return first(evidence.rows["runs"], lambda run: run["model_calls"] and run["usage"]["input"]["complete"])


def lose_an_entry(evidence):
    written = {line["request"]["session_id"] for line in evidence.told["AppendEntries"]}
    first(evidence.rows["sessions"], lambda session: session["session_id"] in written)["entries"].pop()


def lose_a_turn(evidence):
    evidence.rows["executions"][evidence.told["Launch"][0]["request"]["execution_id"]]["run_ids"].pop()


def lose_a_reported_step(evidence):
    evidence.rows["runs"][first(evidence.told["reported"], lambda line: line["step_id"])["run_id"]]["steps"].clear()


def post_a_review_twice(evidence):
    reviewed(evidence)["reviews"] *= 2


def post_a_summary_twice(evidence):
    reviewed(evidence)["comments"] *= 2


def check_a_merge_group_twice(evidence):
    first(evidence.pulls, lambda pull: pull["group_checks"])["group_checks"] *= 2


def leave_a_merge_group_unchecked(evidence):
    first(evidence.pulls, lambda pull: pull["group_checks"])["group_checks"].clear()


def ignore_a_retarget(evidence):
    for line in evidence.told["retargeted"]:
        line["gained_path"] = "unreviewed.py"


def drop_a_receipt(evidence):
    first(evidence.rows["runs"], lambda run: run["receipts"])["receipts"].pop()


def tell_the_subscriber_nothing(evidence):
    evidence.subscribed.clear()


def launch_a_task_twice(evidence):
    evidence.rows["executions"]["again"] = first(evidence.rows["executions"], lambda execution: execution["task_id"])


def miss_a_token(evidence):
    counted = exact_run(evidence)["usage"]["input"]
    counted["value"] = int(counted["value"]) - 1


def bill_a_call_that_nobody_counted(evidence):
    evidence.bills *= 2


def claim_more_than_was_billed(evidence):
    exact_run(evidence)["usage"]["input"] |= {"value": 10**9, "complete": False}


def leave_a_check_spinning(evidence):
    reviewed(evidence)["checks"][0]["conclusion"] = None


def leave_an_execution_running(evidence):
    first(evidence.rows["executions"])["status"] = "EXECUTION_STATUS_RUNNING"


def list_a_foreign_session(evidence):
    first(evidence.rows["sessions"])["tenant"] = "another"


def answer_a_neighbour(evidence):
    evidence.told["tried"][0]["found"] = True


def log_a_bug(evidence):
    evidence.replicas["log"].append({"service": "runtime", "event": "unexpected_error"})


@pytest.mark.parametrize(
    ("spoil", "name"),
    [
        (lose_an_entry, "acknowledged writes lost"),
        (lose_a_turn, "acknowledged writes lost"),
        (lose_a_reported_step, "acknowledged writes lost"),
        (post_a_review_twice, "duplicates on GitHub"),
        (post_a_summary_twice, "duplicates on GitHub"),
        (check_a_merge_group_twice, "duplicates on GitHub"),
        (leave_a_merge_group_unchecked, "work left stuck"),
        (ignore_a_retarget, "work left stuck"),
        (drop_a_receipt, "events never acted on"),
        (tell_the_subscriber_nothing, "events never acted on"),
        (launch_a_task_twice, "events acted on twice"),
        (miss_a_token, "wrong token sums"),
        (bill_a_call_that_nobody_counted, "wrong token sums"),
        (claim_more_than_was_billed, "wrong token sums"),
        (leave_a_check_spinning, "work left stuck"),
        (leave_an_execution_running, "work left stuck"),
        (list_a_foreign_session, "rows seen across tenants"),
        (answer_a_neighbour, "rows seen across tenants"),
        (log_a_bug, "unexpected errors"),
    ],
)
def test_the_checker_notices(outcome, spoil, name):
    evidence = copy.deepcopy(outcome.evidence)
    spoil(evidence)
    assert len(count(evidence)[name].problems) > len(outcome.counts[name].problems)


def test_a_run_that_checked_nothing_fails():
    nothing = dict.fromkeys(("pulls", "deleted_comments", "bills", "events", "subscribed", "visible"), ())
    empty = {name: defaultdict(dict) for name in ("rows", "usage", "backlog", "replicas")}
    counts = count(Evidence(told=defaultdict(list), **nothing, **empty))
    assert [(each.checked, each.passes) for each in counts.values()] == [(0, False)] * len(counts)
