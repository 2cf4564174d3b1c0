"""Changes to review, and scripted replies of a reviewing model."""

import re

from tests.support.git_repositories import Repository
from tests.support.scripted_model import Say
from tests.support.waiting import eventually
from wakeline.publisher.v1.service_pb2 import GetPublicationRequest
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest
from wakeline_sandbox.changes import snapshot

BASE = {
    "shop/prices.py": "def total(items):\n    return sum(item.price for item in items)\n",
    "shop/cart.py": "from shop.prices import total\n\n\ndef checkout(cart):\n    return total(cart.items)\n",
}
NEW_PARAMETER = {"shop/prices.py": "def total(items, tax):\n    return sum(item.price for item in items) * tax\n"}
BROKEN_CALLER = {"key": "missing-tax", "path": "shop/cart.py", "line": 5, "quote": "    return total(cart.items)"}
IN_DIFF = {"key": "tax-rate", "path": "shop/prices.py", "line": 1, "quote": "def total(items, tax):"}


def change(folder, files, base=BASE):
    repository = Repository(folder)
    repository.commit(base)
    repository.branch("change")
    repository.commit(files, "Add tax to totals")
    return snapshot(repository.path)


def modules(count, lines=1):
    """Returns new Python files, each of which has one unused import."""
    filler = "".join(f"VALUE_{number} = {number}\n" for number in range(lines - 1))
    return {f"part{index // 50}/module{index}.py": f"import os\n{filler}" for index in range(count)}


def submit(*findings, **arguments):
    found = [{"severity": "error", "category": "correctness", "body": "It fails.", **each} for each in findings]
    review = {"summary": "Adds tax.", "score": 2 if found else 5, "findings": found, **arguments}
    return Say(calls=[("submit_review", review)])


def shown_paths(request):
    """Returns the files whose diffs a request holds."""
    diff = request.user_texts[0].partition("# Diff\n")[2].partition("\n\n")[0]
    return re.findall(r"^## (\S+)", diff, re.MULTILINE)


def assessment_of(tenant, task):
    return tenant.operator.publisher.GetPublication(
        GetPublicationRequest(publication_id=task.publication_id)
    ).assessment


def children_of(tenant, run_id, count=None):
    """Returns a run's child runs once they are all recorded."""

    def recorded():
        found = tenant.operator.trajectory.ListRuns(ListRunsRequest(parent_run_id=run_id)).runs
        is_whole = all(run.termination and not run.missing_steps for run in found) and count in (None, len(found))
        return is_whole and sorted(found, key=lambda run: run.run_id)

    return eventually(recorded, timeout=60)
