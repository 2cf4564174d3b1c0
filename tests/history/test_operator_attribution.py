"""What an operator does in a member's session is recorded as the operator's."""

import pytest

from tests.support.cli_runner import Shell
from tests.support.entry_builders import History, user
from tests.support.waiting import eventually


@pytest.fixture
def operator(tenant):
    return History(tenant.operator)


def test_an_entry_names_its_writer_unless_that_is_the_owner_and_nobody_can_name_another(history, operator):
    history.append(user("Mine.", written_by="admin"))
    operator.append(user("The operator's.", written_by="author"))
    assert [each.written_by for each in history.entries()] == ["", "admin"]


def test_an_operators_fork_is_theirs_on_the_command_line_unless_they_choose_otherwise(tenant, history):
    shell = Shell.of(tenant)
    assert shell.json("sessions fork s --id experiment")["owner"] == "admin"
    shell("sessions fork s --id gift --keep-owner")
    assert history.listed() == ["gift", "s"]
    assert (history.get("gift").created_by, history.get().created_by) == ("admin", "")


@pytest.fixture
def erase(tenant, history, operator, tmp_path):
    """Erases a user. The member owns `s`, and the operator owns a fork of it, a fork of that, and another session."""
    history.append(user("member-words"))
    operator.fork("experiment", owned_by_caller=True)
    operator.append(user("operator-words"), to="experiment")
    operator.fork("second", "experiment")
    operator.create("unrelated")
    shell = Shell.of(tenant, "officer")
    return lambda name: shell("erase user --yes", name, "--record", tmp_path / "erasures.jsonl")


def test_erasing_a_member_reaches_the_forks_that_an_operator_owns(erase, operator, stored):
    erase("author")
    assert not stored("member-words")
    assert operator.listed() == ["unrelated"]
    eventually(lambda: not stored("operator-words"))


def test_erasing_an_operator_leaves_the_session_that_they_forked(erase, history, stored):
    erase("admin")
    assert not stored("operator-words")
    assert history.texts() == ["member-words"]


def test_erasing_an_operator_frees_what_only_their_fork_still_held(erase, history, stored):
    history.delete()
    assert stored("member-words")
    erase("admin")
    eventually(lambda: not stored("member-words"))
