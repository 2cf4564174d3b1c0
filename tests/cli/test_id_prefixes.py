"""Commands accept a unique prefix in place of an id."""

import pytest

from tests.support.cli_runner import Shell
from wakeline.history.v1.service_pb2 import CreateSessionRequest, ListSessionsRequest
from wakeline.trajectory.v1.service_pb2 import RecordRunsRequest

IDS = ["trip", "trip-2", "trip-3", "tr%p", "trié\U0010ffff\U0010ffffx", "other"]


@pytest.fixture
def shell(tenant):
    author = tenant.member()
    for each in IDS:
        author.history.CreateSession(CreateSessionRequest(session_id=each))
    author.trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": each, "session_id": each} for each in IDS]))
    return Shell.of(tenant, "author", "member")


@pytest.mark.parametrize("noun", ["run", "session"])
def test_an_id_prefix_resolves_or_lists_the_candidates(tenant, shell, noun):
    def shown(given):
        return shell(f"{noun}s show", given).split()[1].rstrip(":")

    assert [shown(given) for given in ("o", "trip", "tr%", "trié")] == ["other", "trip", "tr%p", IDS[4]]
    assert "begins with trip-: trip-2, trip-3." in shell.fails(2, f"{noun}s show trip-")
    for unknown in ("tr_p", "trip-4", "x" * 300, "\x1b"):
        assert shell.fails(3, f"{noun}s show", unknown).startswith(f"No {noun} has the id")
    assert "trip-2" not in Shell.of(tenant, "colleague", "member").fails(3, f"{noun}s show trip-")


@pytest.mark.parametrize("noun", ["run", "session"])
def test_deleting_twice_never_deletes_a_longer_id(shell, noun):
    shell(f"{noun}s delete trip-3")
    shell(f"{noun}s delete trip")
    assert f"deletes the {noun} trip-2 for good. Add --yes" in shell.fails(2, f"{noun}s delete trip")
    assert shell.run(f"{noun}s delete trip", stdin=b"\n", on_terminal=True).returncode == 1
    assert shell(f"{noun}s delete trip", stdin=b"y\n", on_terminal=True) == f"Deleted the {noun} trip-2.\n"


def test_a_filter_accepts_a_prefix_but_prefers_an_exact_id(tenant, shell):
    tenant.member().trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": "outside", "session_id": "oth"}]))
    for given, found in (("ot", ["other"]), ("oth", ["outside"]), ("none", [])):
        assert [run["run_id"] for run in shell.json("runs list --session", given)["runs"]] == found


def test_matches_come_in_the_order_of_their_ids_across_pages(tenant, shell):
    found = tenant.operator.sessions(ListSessionsRequest(id_prefix="tr", page_size=2))
    assert [each.session_id for each in found] == sorted(IDS[:5])
