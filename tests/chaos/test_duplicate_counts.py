"""The chaos checker counts what GitHub shows for each head, so that a head with nothing hides no duplicate."""

from collections import defaultdict
from types import SimpleNamespace

from tests.chaos.checker import github_duplicates

EARLIER, LATER = "a" * 40, "b" * 40


def summary(head, task, score=3):
    return {"body": f"Score {score}/5\n\nCommit {head}. The task: `wakeline reviews show {task * 32}`."}


def problems(*, retargeted=(), **published):
    pull = defaultdict(list, html_url="pull", repository="acme/billing", number=7, **published)
    told = defaultdict(list)
    for what, heads in {"pushed": (EARLIER, LATER), "retargeted": retargeted}.items():
        told[what] = [{"pull": {"html_url": "pull", "head_sha": head}} for head in heads]
    evidence = SimpleNamespace(told=told, pulls=[pull], deleted_comments=[])
    return [problem for is_in_order, problem in github_duplicates.check(evidence) if not is_in_order]


def test_two_different_summaries_of_one_head_fail_although_an_earlier_head_has_none():
    assert problems(comments=[summary(EARLIER, "1"), summary(LATER, "2")]) == []
    assert problems(comments=[summary(LATER, "1"), summary(LATER, "2", score=4)]) == [
        f"acme/billing#7 has 2 summaries of {LATER}"
    ]


def test_a_retarget_allows_one_more_summary_of_its_own_head_from_another_task():
    two = [summary(LATER, "1"), summary(LATER, "2")]
    assert problems(comments=two, retargeted=[LATER]) == []
    assert problems(comments=two, retargeted=[EARLIER])
    assert problems(comments=[*two, summary(LATER, "3")], retargeted=[LATER])
    assert problems(comments=[summary(LATER, "1"), summary(LATER, "1", score=4)], retargeted=[LATER])


def test_a_merge_group_has_one_check():
    assert problems(group_checks=[{"head_sha": "c" * 40}]) == []
    assert problems(group_checks=[{"head_sha": "c" * 40}] * 2)
