"""Checks that GitHub has each review and comment once, by their visible content and not by their markers."""

import re
from collections import Counter

_COMMIT = re.compile(r"Commit ([0-9a-f]{40})\.")
_TASK = re.compile(r"(?:/tasks/|reviews show )([0-9a-f]{32})")


def check(evidence):
    # A head is reviewed once for each base branch that it had.
    diffs = Counter(
        (line["pull"]["html_url"], line["pull"]["head_sha"])
        for line in (*evidence.told["pushed"], *evidence.told["retargeted"])
    )
    questions = Counter(line["thread_id"] for line in evidence.told["asked"])
    for pull in evidence.pulls:
        place = f"{pull['repository']}#{pull['number']}"
        for (thing, head), times in _per_head(pull).items():
            yield times <= diffs[pull["html_url"], head], f"{place} has {times} {thing} of {head}"
        for thing, times in _unique(pull).items():
            yield times == 1, f"{place} has, {times} times, {thing[:80]}"
        answers = Counter(reply["in_reply_to_id"] for reply in pull["replies"] if reply["author"].endswith("[bot]"))
        for thread_id, times in answers.items():
            yield times <= questions[thread_id], f"{place} has {times} answers in thread {thread_id}"
    # Nobody else deletes any, and a duplicate that was swept up was there to be seen.
    for path in evidence.deleted_comments:
        yield False, f"{path} was deleted as a duplicate"


def _per_head(pull):
    return Counter(
        [
            *(("reviews", review["commit_id"]) for review in pull["reviews"]),
            *(("checks", each["head_sha"]) for each in pull["checks"] + pull["earlier_checks"]),
            # A comment that names no commit is counted under a head that never was, and so is a violation.
            *(("summaries", _last(_COMMIT, comment["body"])) for comment in pull["comments"]),
        ]
    )


def _unique(pull):
    """Counts what may appear only once, even where a retarget lets a head have two reviews."""
    concluded = [each for each in pull["checks"] + pull["earlier_checks"] if each["summary"]]
    return Counter(
        [
            *(f"a summary of task {_last(_TASK, comment['body'])}" for comment in pull["comments"]),
            *(f"a check of task {_last(_TASK, each['summary'])}" for each in concluded),
            *(f"a check of the merge group {each['head_sha']}" for each in pull["group_checks"]),
            *(
                f"a finding on {comment['path']}:{comment['line']} of {review['commit_id']}"
                for review in pull["reviews"]
                for comment in review["comments"]
            ),
        ]
    )


def _last(pattern, text):
    """Returns what the footer says, which follows anything that a model wrote."""
    return ["none", *pattern.findall(text)][-1]
