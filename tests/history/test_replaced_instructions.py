"""A system entry can replace earlier ones, and system entries can be listed alone."""

import pytest

import wakeline
from tests.history.check_rendering import check, sign
from tests.support.entry_builders import ANTHROPIC, CHAT, FORMATS, assistant, entry, signed, user


def system(text, *replaced):
    return entry("system", text, replaced_positions=replaced)


def contents(history, session_id="s", **fields):
    return [message["content"] for message in history.render(CHAT, session_id, **fields).arguments()["messages"]]


def test_new_instructions_take_the_place_of_the_old_and_earlier_checkpoints_keep_those(history):
    before = history.append(system("First"), system("Own"), user("Q1")).checkpoint_id
    assert contents(history) == ["First", "Own", "Q1"]
    history.append(assistant("A1"), system("Second", 1), user("Q2"))
    assert contents(history) == ["Second", "Own", "Q1", "A1", "Q2"]
    history.append(entry("summary", "So far"), system("Third", 5), user("Q3"))
    history.fork("fork")

    assert contents(history, "fork")[:2] == contents(history, max_entries=1)[:2] == ["Third", "Own"]
    assert not {"First", "Second"} & set(map(str, contents(history, "fork")))
    assert [note.first_position for note in history.render(CHAT).notes if note.reason == "INSTRUCTIONS_REPLACED"] == [
        1,
        5,
    ]
    assert contents(history, checkpoint_id=before) == ["First", "Own", "Q1"]


def test_an_empty_replacement_removes_instructions_and_other_positions_are_ignored(history):
    history.append(system("First"), user("Q1"), entry("system", replaced_positions=[1, 2, 3, 99]))
    assert contents(history) == ["Q1"]
    with pytest.raises(wakeline.InvalidArgument, match="belongs on a system entry"):
        history.append(user("Q2", replaced_positions=[1]))


@pytest.mark.parametrize("form", FORMATS)
def test_thinking_that_was_signed_under_the_old_instructions_is_not_sent(history, form):
    history.append(system("First"), user("Q1"))
    history.append(signed("Stale", sign(history.render(ANTHROPIC).arguments())), assistant("A1"))
    history.append(system("Second", 1), user("Q2"))
    history.append(signed("Fresh", sign(history.render(ANTHROPIC).arguments())), assistant("A2"), user("Q3"))
    context = history.render(form)
    check(form, context)
    assert [word in context.json for word in ("First", "Stale", "Fresh")] == [False, False, form == ANTHROPIC]


@pytest.mark.parametrize(("newest_first", "expected"), [(False, [1, 3, 5]), (True, [5, 3, 1])])
def test_system_entries_are_listed_alone_across_a_fork(history, newest_first, expected):
    history.append(system("First"), user("Q1"), system("Second"), user("Q2"))
    history.fork("fork")
    history.append(system("Third"), user("Q3"), to="fork")
    pages = history.pages("fork", system_only=True, newest_first=newest_first, page_size=2)
    assert [each.position for page in pages for each in page.entries] == expected
