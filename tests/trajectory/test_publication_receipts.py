"""A run keeps the latest receipt of each of its publications."""

import pytest

from tests.trajectory.run_builders import step
from wakeline.publisher.v1.events_pb2 import PublicationSettled
from wakeline.type.v1.receipt_pb2 import Receipt


def receipt(status, attempts):
    kind, status = "PUBLICATION_KIND_ASSESSMENT", f"PUBLICATION_STATUS_{status}"
    return Receipt(publication_id="p", kind=kind, status=status, attempts=attempts)


def settled(run_id, receipt):
    return PublicationSettled(task_id="t", run_id=run_id, owner="author", receipt=receipt)


@pytest.mark.parametrize("retried", [("PUBLISHED", 4), ("FAILED", 6), ("CANCELLED", 3)], ids=str)
def test_a_retried_publication_keeps_its_last_receipt_in_either_order(author, state, retried):
    first, last = receipt("FAILED", 3), receipt(*retried)
    for run_id, arrivals in (("in order", (first, last)), ("overtaken", (last, first))):
        for each in arrivals:
            state.deliver(settled(run_id, each))
        assert list(author.record({}, run_id=run_id).receipts) == [last]


def test_a_run_is_explained_after_the_publisher_has_forgotten_its_publication(author, state):
    author.record({"steps": [step("s", "Is it cold?")]})
    state.deliver(settled("r", receipt("PUBLISHED", 1)))
    assert "Is it cold?" in author.cli("why", "r").stdout
