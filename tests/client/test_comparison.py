"""The rules by which two runs are compared, and by which a replay passes its thresholds."""

import random
import time

import pytest

from wakeline._comparison.replay_comparison import ReplayComparison
from wakeline._comparison.run_comparison import ComparedRun, RunComparison
from wakeline._comparison.text_changes import text_changes
from wakeline._comparison.thresholds import MEASURES
from wakeline._comparison.tool_calls import pair_calls
from wakeline._comparison.totals import ReplayedRun
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline.runtime.v1.replay_pb2 import Divergence, Replay, ReplayRun
from wakeline.trajectory.v1.feedback_pb2 import Feedback
from wakeline.trajectory.v1.run_pb2 import Run, Step
from wakeline_wording import replays as wording


def side(answer="Yes.", cost="1", seconds=10, findings=None, calls=(), complete=True, withheld=(), **fields):
    known = {"amount": cost, "minimum": cost, "known": True, "complete": True} if cost else {}
    ended = {"termination": "TERMINATION_COMPLETED", "start_time": {"seconds": 1}}
    run = Run(**ended | fields, cost=known, end_time={"seconds": 1 + seconds} if seconds else None)
    if findings is None:
        return ComparedRun(run, answer=answer, tool_calls=calls)
    listed = [{"key": key, "path": f"{key}.py", "line": 1, "body": key * 5} for key in findings]
    assessment = {"complete": complete, "findings": listed}
    review = GetPublicationResponse(assessment=assessment, withheld=dict.fromkeys(withheld, 1))
    return ComparedRun(run, answer=answer, review=review)


def thumb(value, key="", name="helpful", **fields):
    return Feedback(name=name, finding_key=key, value={"boolean": value}, **fields)


def replayed(old=None, new=None, *feedback, **fields):
    comparison = RunComparison(old or side(), new or side(), feedback)
    return ReplayedRun(ReplayRun(status="REPLAY_RUN_STATUS_COMPLETED", **fields), comparison)


def replay(*runs, status="REPLAY_STATUS_COMPLETED"):
    return ReplayComparison(Replay(status=status), runs)


def tool(name, arguments, entry_id=""):
    return Step(name=name, input={"text": arguments, "entry_id": entry_id})


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("I refunded 50 euros today.", "I refunded 20 euros.", [(" 50", " 20"), (" today", "")]),
        ("退款已完成", "退款未完成", [("已", "未")]),
        ("", "New.", [("", "New.")]),
        ("a a", "a a a", [("", " a")]),
        ("same\n" * 5000 + "old\n", "same\n" * 5000 + "new\n", [("\nold", "\nnew")]),
    ],
    ids=["words", "chinese", "empty", "repeated", "long"],
)
def test_only_the_words_that_differ_are_marked(old, new, changed):
    assert [each for each in text_changes(old, new) if each.original != each.replayed] == changed


@pytest.mark.parametrize(("words", "kinds", "gap"), [(1500, 2, " "), (1500, 110, " "), (200_000, 1000, "\n")])
def test_any_two_texts_are_compared_quickly_and_lose_nothing(words, kinds, gap):
    old, new = (gap.join(map(str, random.Random(seed).choices(range(kinds), k=words))) for seed in (1, 2))
    start = time.process_time()
    sides = ["".join(each) for each in zip(*text_changes(old, new), strict=True)]
    assert (sides, time.process_time() - start < 2) == ([old, new], True)


def test_calls_pair_by_tool_and_the_value_of_their_arguments_and_each_only_once():
    old = [tool("look", '{"a": 1, "b": 2}'), tool("refund", '{"n": 50}'), tool("log", ""), tool("log", "{}")]
    new = [tool("desk__look", '{"b":2.0,"a":1}'), tool("refund", '{"n": 20}', "e"), tool("log", '"{}"')]
    pairs = pair_calls(old, new, [Divergence(kind="DIVERGENCE_KIND_REFUSED", entry_id="e")])
    assert [(pair.step.name, wording.call_change(pair)) for pair in pairs] == [
        ("desk__look", "same"),
        ("refund", "missing"),
        ("refund", "diverged, refused"),
        ("log", "same"),
        ("log", "missing"),
    ]


def test_a_findings_outcome_counts_before_thumbs_and_a_tie_is_no_verdict():
    feedback = [thumb(False, "a"), thumb(True, "a", "accepted"), thumb(False, "b"), thumb(True, "c"), thumb(False, "c")]
    comparison = RunComparison(side(), side(), [*feedback, thumb(True), thumb(False, step_id="s")])
    assert (comparison.verdicts, comparison.helpful) == ({"a": True, "b": False}, True)


def test_reviews_say_how_many_accepted_findings_were_kept_and_how_many_rejected_are_gone():
    verdicts = thumb(True, "a"), thumb(True, "b"), thumb(False, "c"), thumb(False, "d"), thumb(False, "e")
    result = replay(replayed(side(findings="abcde"), side(findings="abefg", withheld="bg"), *verdicts))
    totals = wording.totals(result.totals)
    assert [totals[f"{kind} findings"] for kind in ("Accepted", "Rejected", "All")] == [
        "1 of 2 kept",
        "2 of 3 gone",
        "2 kept, 3 lost, 1 gained",
    ]
    assert result.failures("lost-accepted>50%", "kept-rejected>1", "lost-findings>60%", "gained-findings>1") == []
    assert result.failures("lost-accepted>49.9%", "kept-rejected") == [
        "lost-accepted>49.9%: 1 of 2 accepted findings were lost.",
        "kept-rejected: 1 of 3 rejected findings were kept.",
    ]


def test_ordinary_runs_are_judged_by_their_answers_calls_cost_and_time():
    result = replay(
        replayed(side('{"a": 1, "b": 2}'), side('{"b":2,"a":1}', "1.4", 20), thumb(True)),
        replayed(side("No."), side("Yes.", calls=[tool("refund", "{}")]), thumb(False), divergence_count=1),
    )
    allowed = "changed-answers>50%", "changed-calls>1", "diverged>1", "extra-cost>20%", "extra-time>10"
    assert result.failures("lost-helpful", "kept-unhelpful", *allowed) == []
    exceeded = "changed-answers", "changed-calls", "diverged", "extra-cost>0.39", "extra-time>49%"
    assert [each.partition(":")[0] for each in result.failures(*exceeded)] == list(exceeded)
    assert wording.totals(result.totals)["Cost"] == "$2.0000 → $2.4000 (+20%)"


@pytest.mark.parametrize(
    ("run", "threshold"),
    [
        (replayed(side(cost=""), side()), "extra-cost>1000%"),
        (replayed(side(), side(cost="")), "extra-cost>1000"),
        (replayed(side(seconds=None), side()), "extra-time>1000"),
        (replayed(side(None), side(None)), "changed-answers"),
        (replayed(side(None), side(), thumb(False)), "kept-unhelpful"),
        (replayed(side(None), side(), thumb(True)), "lost-helpful"),
        (replayed(side(findings="a"), side(findings="a")), "lost-accepted"),
        (replayed(), "lost-findings"),
    ],
)
def test_what_is_unknown_or_absent_does_not_pass(run, threshold):
    (failure,) = replay(replayed(), run).failures(threshold)
    assert failure.startswith(f"{threshold}: ")


def test_an_unknown_cost_is_never_shown_as_a_saving():
    totals = replay(replayed(), replayed(side(), side(cost=""))).totals
    assert wording.totals(totals)["Cost"] == "$2.0000 → at least $1.0000"


@pytest.mark.parametrize(
    "run",
    [
        ReplayedRun(ReplayRun(status="REPLAY_RUN_STATUS_SKIPPED")),
        ReplayedRun(ReplayRun(status="REPLAY_RUN_STATUS_FAILED")),
        ReplayedRun(ReplayRun(status="REPLAY_RUN_STATUS_PENDING")),
        ReplayedRun(ReplayRun(status="REPLAY_RUN_STATUS_COMPLETED")),
        replayed(side(erased=True), side()),
        replayed(side(), side(missing_steps=1)),
        replayed(side(findings="a"), side(), thumb(False, "a")),
        replayed(side(findings="a"), side(findings="", complete=False), thumb(False, "a")),
        replayed(side(), side(findings=""), thumb(False, "a")),
    ],
)
def test_a_run_that_was_not_compared_counts_for_nothing_and_fails_unless_that_is_allowed(run):
    result = replay(replayed(), run)
    assert (result.totals.compared, result.totals.rejected_gone, result.totals.original_cost.amount) == (1, 0, "1")
    assert wording.outcome(run) not in ("same", "changed")
    assert result.failures("diverged") == ["uncompared: 1 of 2 runs were not compared."]
    assert result.failures("diverged", "uncompared>50%") == []
    assert replay(run).failures("uncompared>100%") == ["uncompared: no run was compared."]


def test_a_replay_that_has_not_ended_or_has_no_runs_does_not_pass():
    assert replay(replayed(), status="REPLAY_STATUS_RUNNING").failures() == ["The replay has not ended."]
    assert replay().failures() == ["uncompared: no run was compared."]


@pytest.mark.parametrize("text", ["", "lost", "diverged>", "diverged<1", "diverged>-1", "diverged>nan", "diverged>٣"])
def test_a_threshold_that_is_not_valid_is_refused_with_the_measures(text):
    with pytest.raises(ValueError, match=", ".join(MEASURES)):
        replay(replayed()).failures(text)


def test_calls_that_have_no_step_are_judged_by_the_replays_own_counts():
    repeated = replayed(side(), side(calls=[tool("refund", "{}")]), recorded_calls=1, matched_calls=1)
    assert (replay(repeated).failures("changed-calls"), wording.outcome(repeated)) == ([], "same")
    dropped, in_a_subrun = replayed(recorded_calls=1), replayed(divergence_count=1)
    assert wording.summary(dropped) == "1 missing tool call"
    assert replay(dropped, in_a_subrun).failures("changed-calls") == [
        "changed-calls: 2 of 2 runs had a new or a missing tool call."
    ]
