"""Prints a finished review, using data from the sandbox or from its publication receipts."""

from collections.abc import Sequence
from typing import Any

from wakeline.type.v1.receipt_pb2 import OBJECT_KIND_CHECK, OBJECT_KIND_FINDING, PUBLICATION_KIND_ASSESSMENT
from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.local.home import Home
from wakeline_cli.local.status import live_supervisor
from wakeline_cli.review.github_review import Finished, Outcome
from wakeline_cli.review.results import ReviewResult
from wakeline_cli.review.sandbox_review import SandboxReview
from wakeline_cli.views import annotations, output, review_markdown, review_sarif
from wakeline_cli.views import run as run_view
from wakeline_wording import figures


def report_in_format(results: Sequence[ReviewResult], name: str) -> None:
    match name:
        case "sarif":
            output.print_json(review_sarif.document(results))
        case "markdown":
            terminal.stdout.print(review_markdown.document(results))
        case _:
            annotations.annotate_reviews(results)


def report(reviewed: SandboxReview, *, as_json: bool) -> None:
    if as_json:
        output.print_json(_document(reviewed))
        return
    output.heading(f"Review of {reviewed.run.pull_request}")
    run_view.review(reviewed.assessment, reviewed.run)
    run_view.published(reviewed.run)
    _recovery(reviewed)
    run_view.cost(reviewed.run)
    _next_steps(reviewed)


def report_connected(outcome: Outcome, *, as_json: bool) -> None:
    """Prints a GitHub pull request's reviews. The JSON has the first at top level, and all under `reviews`."""
    if as_json:
        reviews = [_from_receipts(each) for each in outcome.finished]
        if reviews or outcome.left_open:
            left_open = [output.to_dict(task) for task in outcome.left_open]
            rest = {"pull_request_url": outcome.pull.page, "reviews": reviews, "open_tasks": left_open}
            output.print_json((reviews[0] if reviews else {}) | rest)
        return
    for finished in outcome.finished:
        output.heading(f"Review of {finished.run.pull_request} by {finished.task.reviewer}")
        run_view.stored_review(finished.review)
        run_view.published(finished.run)
        run_view.cost(finished.run)
        _steps({"Why did it say that?": f"why {finished.run.run_id}"})
    for task in outcome.left_open:
        output.heading(f"The task of {task.reviewer} waits for an outside agent")
        output.line(f"{invocation()} reviews show {task.task_id}", indent=4)


def _from_receipts(finished: Finished) -> dict[str, Any]:
    run = output.to_dict(finished.run)
    receipt = next(each for each in finished.run.receipts if each.kind == PUBLICATION_KIND_ASSESSMENT)
    urls = {each.finding_key: each.url for each in receipt.objects if each.kind == OBJECT_KIND_FINDING}
    return {
        "run_id": finished.run.run_id,
        "session_id": finished.run.session_id,
        "task_id": finished.task.task_id,
        "reviewer": finished.task.reviewer,
        "conclusion": receipt.conclusion,
        "findings": [
            {"path": finding.path, "line": finding.line, "url": urls[finding.key], "body": finding.body}
            for finding in finished.review.assessment.findings
            if finding.key in urls
        ],
        "assessment": output.to_dict(finished.review.assessment),
        "usage": run["usage"],
        "cost": run["cost"],
    }


def _document(reviewed: SandboxReview) -> dict[str, Any]:
    run = output.to_dict(reviewed.run)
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
        "assessment": output.to_dict(reviewed.assessment),
        "usage": run["usage"],
        "cost": run["cost"],
        "left_out": list(reviewed.left_out),
        "github_requests": [
            {"method": request.method, "path": request.path, "status": request.status} for request in reviewed.requests
        ],
    }


def _recovery(reviewed: SandboxReview) -> None:
    for lost in (request for request in reviewed.requests if request.fault):
        sent = sum((request.method, request.path) == (lost.method, lost.path) for request in reviewed.requests)
        comments, reviews = len(reviewed.published.comments), len(reviewed.published.reviews)
        output.heading("A lost answer, on purpose")
        output.line(f"GitHub stored {lost.method} {lost.path}, then answered {lost.status}.")
        output.line(
            f"Wakeline looked for its marker. It sent that write {figures.plural(sent, 'time')}, and the pull request"
            f" has {figures.plural(comments, 'summary comment')} and {figures.plural(reviews, 'review')}."
        )


def _next_steps(reviewed: SandboxReview) -> None:
    steps = {
        "Why did it say that?": f"why {reviewed.run.run_id}",
        "Every run so far": "runs list",
        "Open the run in the console": f"console /runs/{reviewed.run.run_id}",
    }
    _steps(steps)
    when = "See" if live_supervisor(Home.current()) else "That starts the platform again. Then see"
    output.line(f"{when} the review as its author would, on the sandbox GitHub", style="dim")
    output.line(reviewed.pull.html_url, indent=4)


def _steps(steps: dict[str, str]) -> None:
    output.heading("Next")
    for purpose, command in steps.items():
        output.line(purpose, style="dim")
        terminal.stdout.print(f"    {invocation()} {command}")
