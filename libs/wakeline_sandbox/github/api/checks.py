"""Simulated GitHub endpoints for check runs, which belong to a commit and not to a pull request."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

from pydantic import AwareDatetime, Field
from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import payloads
from wakeline_sandbox.github.api.pagination import page
from wakeline_sandbox.github.api.routing import Body, GitHub, RepositoryCall, repository_route
from wakeline_sandbox.github.errors import HttpError, NotFound, ValidationFailed
from wakeline_sandbox.github.records import ACTIONS_APP_ID, ACTIONS_SLUG, Check, Repository

MAX_OUTPUT_BYTES = 65_535
MAX_ANNOTATIONS = 50

_ACTIONS_APP = {**payloads.identity("Integration", ACTIONS_APP_ID), "slug": ACTIONS_SLUG, "name": "GitHub Actions"}
_Conclusion = Literal["action_required", "cancelled", "failure", "neutral", "skipped", "success", "timed_out"]


class _Output(Body):
    title: str | None = None
    summary: str
    text: str | None = None
    annotations: list[dict[str, Any]] = Field(default=[], max_length=MAX_ANNOTATIONS)


class _Update(Body):
    name: str | None = None
    external_id: str | None = None
    details_url: str | None = None
    status: Literal["queued", "in_progress", "completed"] | None = None
    conclusion: _Conclusion | None = None
    started_at: AwareDatetime | None = None
    completed_at: AwareDatetime | None = None
    output: _Output | None = None


class _NewCheck(_Update):
    name: str = Field(min_length=1)
    head_sha: str


async def _create_check(call: RepositoryCall) -> Response:
    new = await call.body(_NewCheck)
    if await call.objects.commit(new.head_sha) is None:
        raise HttpError(422, f"No commit found for SHA: {new.head_sha}")
    blank = Check(call.store.next_id(), call.repository.id, new.head_sha, new.name, call.now, call.listed_at)
    blank = replace(blank, by_job=call.caller.is_job)
    return JSONResponse(
        to_json(call.github, call.repository, call.store.checks.put(_updated(blank, new, call.now))), 201
    )


async def _get_check(call: RepositoryCall) -> Response:
    return JSONResponse(to_json(call.github, call.repository, _check_in_path(call)))


async def _update_check(call: RepositoryCall) -> Response:
    update = await call.body(_Update)
    if _check_in_path(call).by_job != call.caller.is_job:
        raise HttpError(403, "A check run can only be modified by the GitHub App that created it.")
    return JSONResponse(
        to_json(call.github, call.repository, call.store.checks.put(_updated(_check_in_path(call), update, call.now)))
    )


async def _list_checks(call: RepositoryCall) -> Response:
    ref, query = call.request.path_params["ref"], call.request.query_params
    commit = await call.commit(ref)
    if commit is None:
        raise HttpError(422, f"No commit found for SHA: {ref}")
    checks = call.listed(call.store.checks.under((call.repository.id, commit.sha)))
    if query.get("filter") != "all":
        checks = list({check.name: check for check in checks}.values())
    wanted = [
        check
        for check in sorted(checks, key=lambda check: -check.id)
        if query.get("check_name") in (None, check.name)
        and query.get("status") in (None, check.status)
        and query.get("app_id") in (None, str(ACTIONS_APP_ID if check.by_job else call.store.app.id))
    ]
    return page(call, wanted, partial(to_json, call.github, call.repository), under="check_runs")


def _check_in_path(call: RepositoryCall) -> Check:
    check = call.store.checks.get(call.request.path_params["id"])
    if check is None or check.repository_id != call.repository.id:
        raise NotFound
    return check


def _updated(check: Check, update: _Update, now: float) -> Check:
    if check.status == "completed" and update.status not in (None, "completed"):
        raise ValidationFailed("CheckRun", "status", "A completed check run cannot be started again")
    if (update.status == "completed" or update.completed_at) and not update.conclusion:
        raise ValidationFailed("CheckRun", "conclusion", "A completed check run needs a conclusion")
    plain = update.model_dump(include={"name", "external_id", "details_url", "status"}, exclude_none=True)
    check = replace(check, **plain)
    if update.started_at:
        check = replace(check, started_at=update.started_at.timestamp())
    if update.conclusion:
        completed_at = update.completed_at.timestamp() if update.completed_at else now
        check = replace(check, status="completed", conclusion=update.conclusion, completed_at=completed_at)
    return _with_output(check, update.output) if update.output else check


def _with_output(check: Check, output: _Output) -> Check:
    title = check.title if output.title is None else output.title
    if title is None:
        raise ValidationFailed("CheckRun", "title", "An output needs a title")
    for field, text in (("summary", output.summary), ("text", output.text or "")):
        if len(text.encode()) > MAX_OUTPUT_BYTES:
            message = f"{field} exceeds a maximum bytesize of {MAX_OUTPUT_BYTES}"
            raise ValidationFailed("CheckRun", field, message)
    annotations = check.annotations_count + len(output.annotations)
    return replace(check, title=title, summary=output.summary, text=output.text, annotations_count=annotations)


def to_json(github: GitHub, repository: Repository, check: Check) -> payloads.Json:
    url = f"{github.site.repository_api(repository)}/check-runs/{check.id}"
    return {
        **payloads.identity("CheckRun", check.id),
        "name": check.name,
        "head_sha": check.head_sha,
        "external_id": check.external_id,
        "status": check.status,
        "conclusion": check.conclusion,
        "started_at": payloads.timestamp(check.started_at),
        "completed_at": None if check.completed_at is None else payloads.timestamp(check.completed_at),
        "output": {
            "title": check.title,
            "summary": check.summary,
            "text": check.text,
            "annotations_count": check.annotations_count,
            "annotations_url": f"{url}/annotations",
        },
        "url": url,
        "html_url": github.site.check_page(repository, check),
        "details_url": check.details_url,
        "app": payloads.app(github.site, github.store) | (_ACTIONS_APP if check.by_job else {}),
        "check_suite": None,
        "pull_requests": [],
    }


ROUTES = [
    repository_route("POST", "/check-runs", _create_check, "checks"),
    repository_route("GET", "/check-runs/{id:int}", _get_check, "checks"),
    repository_route("PATCH", "/check-runs/{id:int}", _update_check, "checks"),
    repository_route("GET", "/commits/{ref:path}/check-runs", _list_checks, "checks"),
]
