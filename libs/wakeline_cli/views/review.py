"""A finished review of a local change."""

from typing import Any

from wakeline.type.v1.receipt_pb2 import OBJECT_KIND_CHECK
from wakeline_cli import terminal
from wakeline_cli.invocation import invocation
from wakeline_cli.local.home import Home
from wakeline_cli.local.status import live_supervisor
from wakeline_cli.reviewing.job import Reviewed
from wakeline_cli.views import figures, page
from wakeline_cli.views import run as run_view


def report(reviewed: Reviewed, *, as_json: bool) -> None:
    if as_json:
        page.print_json(_document(reviewed))
        return
    page.heading(f"Review of {reviewed.run.pull_request}")
    run_view.verdict(reviewed.assessment)
    run_view.findings(reviewed.assessment, reviewed.run)
    run_view.published(reviewed.run)
    _recovery(reviewed)
    run_view.cost(reviewed.run)
    _next_steps(reviewed)


def _document(reviewed: Reviewed) -> dict[str, Any]:
    run = page.as_json(reviewed.run)
    # Checks belong to a commit, and an earlier pull request may have had the same one.
    ours = {o.github_id for r in reviewed.run.receipts for o in r.objects if o.kind == OBJECT_KIND_CHECK}
    return {
        "run_id": reviewed.run.run_id,
        "session_id": reviewed.run.session_id,
        "pull_request_url": reviewed.pull.html_url,
        "conclusion": next(check.conclusion for check in reviewed.published.checks if check.id in ours),
        "findings": [
            {"path": comment.path, "line": comment.line, "url": comment.html_url, "body": comment.body}
            for review in reviewed.published.reviews
            for comment in review.comments
        ],
        "assessment": page.as_json(reviewed.assessment),
        "usage": run["usage"],
        "cost": run["cost"],
        "github_requests": [
            {"method": request.method, "path": request.path, "status": request.status} for request in reviewed.requests
        ],
    }


def _recovery(reviewed: Reviewed) -> None:
    for lost in (request for request in reviewed.requests if request.fault):
        sent = sum((request.method, request.path) == (lost.method, lost.path) for request in reviewed.requests)
        comments, reviews = len(reviewed.published.comments), len(reviewed.published.reviews)
        page.heading("A lost answer, on purpose")
        page.line(f"GitHub stored {lost.method} {lost.path}, then answered {lost.status}.")
        page.line(
            f"Wakeline looked for its marker. It sent that write {figures.plural(sent, 'time')}, and the pull request"
            f" has {figures.plural(comments, 'summary comment')} and {figures.plural(reviews, 'review')}."
        )


def _next_steps(reviewed: Reviewed) -> None:
    steps = {
        "Why did it say that?": f"why {reviewed.run.run_id}",
        "Every run so far": "runs list",
    }
    if not live_supervisor(Home.current()):
        steps["Keep the platform running, so that the links above open"] = "up --detach --sandbox"
    page.heading("Next")
    for purpose, command in steps.items():
        page.line(purpose, style="dim")
        terminal.stdout.print(f"    {invocation()} {command}")
