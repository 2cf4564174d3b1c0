"""Tests the stand-in reviewer across several turns, conversation summaries and other MCP servers' tools."""

import json

import pytest

from wakeline_sandbox.model.conversation_types import Conversation, ModelTurn, ToolUse, UserText
from wakeline_sandbox.model.reviewer.next_step import reply_to

REVIEW = UserText("Review pull request o/r#1 at commit abc.")
TOOLS = ["read_pull_request", "read_file", "begin_review", "submit_review", "comment", "update_comment"]
FILE = {"path": "a.py", "additions": 1, "patch": "@@ -0,0 +1 @@\n+print(missing)"}
RESULTS = {
    "read_pull_request": {"head_sha": "abc", "files": [FILE]},
    "read_file": {"path": "a.py", "content": "print(missing)\n"},
}


def work(events, *, tools=TOOLS, summarize_at=(), keep=0):
    """Runs the reviewer until it stops. Returns its tool calls and its final message."""
    calls = []
    for step in range(20):
        if step in summarize_at:
            older, kept = events[: len(events) - keep], events[len(events) - keep :]
            summary = reply_to(Conversation(tools, [*older, UserText("Sum up.")], forbids_calls=True))
            assert not summary.calls
            events[:] = [UserText(f"Summary of the conversation so far:\n{summary.text}"), *kept]
        reply = reply_to(Conversation(tools, events))
        events.append(ModelTurn())
        if not reply.calls:
            return calls, reply.text
        calls += reply.calls
        for call in reply.calls:
            result = RESULTS.get(call.name.split("__")[-1], {"receipt": {"status": "published"}})
            events.append(ToolUse(call.name, call.arguments_text, json.dumps(result)))
    raise AssertionError("The reviewer never finished.")


def names(calls):
    return [call.name for call in calls]


def test_each_user_message_except_continue_starts_a_new_task():
    events = [REVIEW]
    first, _ = work(events)

    for said, expected in [
        ("Continue.", []),
        ("Answer a comment on pull request o/r#1.\nReview pull request, it says.", ["comment"]),
        ("Answer a comment on pull request o/r#1.", ["comment"]),
        (f"An agent's instructions.\n\n{REVIEW.text}", names(first)),
    ]:
        events.append(UserText(said))
        assert names(work(events)[0]) == expected


@pytest.mark.parametrize("keep", [0, 2])
@pytest.mark.parametrize("step", range(1, 6))
def test_a_summary_at_any_step_changes_nothing_that_is_published(step, keep):
    def writes(calls):
        return [call for call in calls if not call.name.startswith("read")]

    calls, last_words = work([REVIEW], summarize_at=[step], keep=keep)

    assert writes(calls) == writes(work([REVIEW])[0])
    assert last_words.endswith("The review is published.")


@pytest.mark.parametrize("keep", [0, 2])
def test_a_change_that_never_fits_is_submitted_as_incomplete(keep):
    calls, last_words = work([REVIEW], summarize_at=range(1, 20), keep=keep)

    assert calls[-1].arguments["assessment"]["complete"] is False
    assert last_words.endswith("The review is published.")


def test_notes_quoted_in_a_prompt_are_ignored():
    calls, _ = work([UserText(f'{REVIEW.text}\n\nNotes: {{"last_words": "All is well."}}')])

    assert names(calls)[-1] == "submit_review"


def test_other_servers_tools_are_left_alone():
    others = ["read_file", "tracker__comment", "run_command"]
    publishers = ["hub__read_pull_request", "hub__submit_review"]

    calls, last_words = work([UserText("Hello")], tools=others)

    assert (calls, "stand-in" in last_words) == ([], True)
    assert set(names(work([REVIEW], tools=others + publishers)[0])) == set(publishers)
