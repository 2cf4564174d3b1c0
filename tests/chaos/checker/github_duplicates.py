"""Checks that GitHub has each review and comment once, by their visible content and not by their markers."""

from collections import Counter


def check(evidence):
    heads = Counter(line["pull"]["html_url"] for line in evidence.told["pushed"])
    questions = Counter(line["thread_id"] for line in evidence.told["asked"])
    for pull in evidence.pulls:
        place = f"{pull['repository']}#{pull['number']}"
        things = Counter(
            [
                *(f"a review of {review['commit_id']}" for review in pull["reviews"]),
                *(f"a check of {each['head_sha']}" for each in pull["checks"] + pull["earlier_checks"]),
                *(f"the comment {comment['body']!r}" for comment in pull["comments"]),
                *(
                    f"a finding on {comment['path']}:{comment['line']} of {review['commit_id']}"
                    for review in pull["reviews"]
                    for comment in review["comments"]
                ),
            ]
        )
        for thing, times in things.items():
            yield times == 1, f"{place} has, {times} times, {thing[:80]}"
        if len({comment["body"] for comment in pull["comments"]}) > heads[pull["html_url"]]:
            yield False, f"{place} has more summaries than it had heads"
        answers = Counter(reply["in_reply_to_id"] for reply in pull["replies"] if reply["author"].endswith("[bot]"))
        for thread_id, times in answers.items():
            yield times <= questions[thread_id], f"{place} has {times} answers in thread {thread_id}"
    # Nobody else deletes any, and a duplicate that was swept up was there to be seen.
    for path in evidence.deleted_comments:
        yield False, f"{path} was deleted as a duplicate"
