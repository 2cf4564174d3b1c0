"""Control API routes for user actions on pull requests and issues: open, push, retarget, label, close and re-run."""

import tempfile
import time
from dataclasses import replace

from wakeline_sandbox import control_types
from wakeline_sandbox.control.routing import (
    ISSUE,
    REPOSITORY,
    Call,
    Routes,
    emit_webhook,
    issue_payload,
    pull_payload,
    repository_payload,
)
from wakeline_sandbox.github import payloads
from wakeline_sandbox.github.api import checks
from wakeline_sandbox.github.errors import HttpError, or_not_found
from wakeline_sandbox.github.records import EarlierPull, Issue, Pull, Repository, Revision, User
from wakeline_sandbox.github.store import DEVELOPER

MAX_PACK_BYTES = 2 << 30


async def _receive_objects(call: Call) -> None:
    objects = call.store.objects(call.repository())
    with tempfile.TemporaryFile() as pack:
        async for chunk in call.request.stream():
            pack.write(chunk)
            if pack.tell() > MAX_PACK_BYTES:
                raise HttpError(413, f"The files of a change may take at most {MAX_PACK_BYTES >> 30} GiB.")
        pack.seek(0)
        await objects.receive(pack)


async def _open_pull(call: Call) -> control_types.Issue:
    pushed = call.body(control_types.NewRevision)
    revision = await _require_uploaded(call, pushed)
    store, repository, author, now = call.store, call.repository(), pushed.author, time.time()
    pull = Pull(
        id=store.next_id(),
        repository_id=repository.id,
        number=len(store.issues_of(repository)) + 1,
        title=pushed.title,
        body=pushed.body,
        labels=pushed.labels,
        author=store.person(author.login, author.id) if author else store.person(DEVELOPER),
        draft=pushed.draft,
        base_ref=pushed.base_ref,
        head_ref=pushed.head_ref,
        revisions=(revision,),
        created_at=now,
        updated_at=now,
    )
    return await _save_and_emit(call, pull, {"action": "opened"}, pull.author, pushed.deliver)


async def _open_issue(call: Call) -> control_types.Issue:
    store, repository, new_issue, now = call.store, call.repository(), call.body(control_types.NewIssue), time.time()
    issue = Issue(
        id=store.next_id(),
        repository_id=repository.id,
        number=len(store.issues_of(repository)) + 1,
        title=new_issue.title,
        body=new_issue.body,
        labels=new_issue.labels,
        author=store.person(new_issue.login),
        created_at=now,
        updated_at=now,
    )
    return await _save_and_emit(call, issue, {"action": "opened"}, issue.author, new_issue.deliver)


async def _push(call: Call) -> control_types.Issue:
    pushed = call.body(control_types.NewRevision)
    revision = await _require_uploaded(call, pushed)
    pull = call.pull()
    event = {"action": "synchronize", "before": pull.current.head_sha, "after": revision.head_sha}
    base_tip = pull.base_tip if revision.base_sha == pull.current.base_sha else None
    if revision.base_sha not in (pull.current.base_sha, *(move.head_sha for move in pull.base_moves)):
        pull = _with_base_moved(pull, revision.base_sha)
    moved = replace(pull, revisions=(*pull.revisions, revision), base_tip=base_tip, updated_at=time.time())
    sender = call.store.person(pushed.author.login, pushed.author.id) if pushed.author else pull.author
    return await _save_and_emit(call, moved, event, sender, pushed.deliver)


async def _move_base(call: Call) -> None:
    revision = await _require_uploaded(call, call.body(control_types.NewRevision))
    _save_pull(call, _with_base_moved(call.pull(), revision.head_sha))


def _with_base_moved(pull: Pull, tip: str) -> Pull:
    move = Revision(pull.base_tip or pull.current.base_sha, tip)
    return replace(pull, base_tip=tip, base_moves=(*pull.base_moves, move))


async def _retarget(call: Call) -> control_types.Issue:
    target = call.body(control_types.NewRevision)
    revision = await _require_uploaded(call, target)
    pull = call.pull()
    if revision.head_sha != pull.current.head_sha:
        raise HttpError(422, "Changing the base branch keeps the head commit. Push first.")
    before = {"ref": {"from": pull.base_ref}, "sha": {"from": pull.base_tip or pull.current.base_sha}}
    revisions = (*pull.revisions, revision)
    moved = replace(pull, base_ref=target.base_ref, revisions=revisions, base_tip=None, updated_at=time.time())
    event = {"action": "edited", "changes": {"base": before}}
    return await _save_and_emit(call, moved, event, pull.author, target.deliver)


async def _act(call: Call) -> control_types.Issue:
    act, issue, now = call.body(control_types.UserAction), call.issue(), time.time()
    event: payloads.Json = {"action": act.action}
    match act.action:
        case "closed" | "reopened":
            issue = replace(issue, closed_at=now if act.action == "closed" else None)
        case "ready_for_review" | "converted_to_draft":
            issue = replace(call.pull(), draft=act.action == "converted_to_draft")
        case "edited":
            event["changes"] = {"title": {"from": issue.title}}
            issue = replace(issue, title=act.name)
        case "labeled" | "unlabeled":
            others = tuple(name for name in issue.labels if name != act.name)
            issue = replace(issue, labels=(*others, act.name) if act.action == "labeled" else others)
            event["label"] = payloads.label(call.github.site, call.repository(), act.name)
        case _:
            raise HttpError(422, f"The sandbox knows no action {act.action!r} on an issue or a pull request.")
    sender = call.store.person(act.login)
    return await _save_and_emit(call, replace(issue, updated_at=now), event, sender, act.deliver)


async def _rerequest_check(call: Call) -> control_types.WebhookResult:
    github, repository, act = call.github, call.repository(), call.body(control_types.UserAction)
    check = or_not_found(call.store.checks.get(call.named["id"]), "There is no such check.")
    pulls = [pull for pull in call.store.pulls.under(repository.id) if pull.current.head_sha == check.head_sha]
    check_run = checks.to_json(github, repository, check)
    check_run["pull_requests"] = [_pull_in_check(call, repository, pull) for pull in pulls if pull.closed_at is None]
    payload = {"action": "rerequested", "check_run": check_run, **repository_payload(github, repository)}
    return await emit_webhook(github, "check_run", payload, call.store.person(act.login), act.deliver)


async def _rerequest_suite(call: Call) -> control_types.WebhookResult:
    github, repository, pull, act = call.github, call.repository(), call.pull(), call.body(control_types.UserAction)
    checks_of_head = call.store.checks.under((repository.id, pull.current.head_sha))
    first = or_not_found(next(iter(checks_of_head), None), "The head commit has no checks.")
    suite = {
        # An App has one suite for each commit, however often it is run again.
        **payloads.identity("CheckSuite", first.id),
        "head_sha": first.head_sha,
        "head_branch": pull.head_ref,
        "app": payloads.app(github.site, call.store),
        "pull_requests": [_pull_in_check(call, repository, pull)],
        "created_at": payloads.timestamp(first.started_at),
        "updated_at": payloads.timestamp(time.time()),
    }
    payload = {"action": "rerequested", "check_suite": suite, **repository_payload(github, repository)}
    return await emit_webhook(github, "check_suite", payload, call.store.person(act.login), act.deliver)


def _pull_in_check(call: Call, repository: Repository, pull: Pull) -> payloads.Json:
    site = call.github.site
    repo = {"id": repository.id, "name": repository.name, "url": site.repository_api(repository)}
    return {
        "id": pull.id,
        "number": pull.number,
        "url": site.pull_api(repository, pull),
        "head": {"ref": pull.head_ref, "sha": pull.current.head_sha, "repo": repo},
        "base": {"ref": pull.base_ref, "sha": pull.base_tip or pull.current.base_sha, "repo": repo},
    }


async def _require_uploaded(call: Call, pushed: control_types.NewRevision) -> Revision:
    for sha in (pushed.base_sha, pushed.head_sha):
        if await call.store.objects(call.repository()).commit(sha) is None:
            raise HttpError(422, f"The commit {sha!r} was not uploaded.")
    return Revision(pushed.base_sha, pushed.head_sha, pushed.forced)


async def _save_and_emit(
    call: Call, issue: Issue, event: payloads.Json, sender: User, deliver: bool
) -> control_types.Issue:
    github = call.github
    if isinstance(issue, Pull):
        repository = _save_pull(call, issue)
        name, subject = "pull_request", {"number": issue.number, **await pull_payload(github, repository, issue)}
    else:
        repository = call.repository()
        name, subject = "issues", issue_payload(github, repository, call.store.issues.put(issue))
    sent = await emit_webhook(github, name, {**event, **subject}, sender, deliver)
    return control_types.Issue(
        delivery_id=sent.delivery_id,
        delivery_status=sent.delivery_status,
        installation_id=repository.installation_id,
        repository=repository.full_name,
        repository_id=repository.id,
        number=issue.number,
        html_url=github.site.issue_page(repository, issue),
        head_sha=issue.current.head_sha if isinstance(issue, Pull) else "",
    )


def _save_pull(call: Call, pull: Pull) -> Repository:
    """Stores the pull request and updates the repository's base and head branches to match."""
    repository = call.repository()
    if before := call.store.pulls.get((repository.id, pull.number)):
        call.store.earlier_pulls.put(EarlierPull(before))
    call.store.pulls.put(pull)
    moved = {pull.base_ref: pull.base_tip or pull.current.base_sha, pull.head_ref: pull.current.head_sha}
    default_branch = repository.default_branch if repository.branches else pull.base_ref
    return call.store.repositories.put(
        replace(repository, default_branch=default_branch, branches=repository.branches | moved)
    )


ROUTES: Routes = [
    ("POST", REPOSITORY + "/objects", _receive_objects),
    ("POST", REPOSITORY + "/pulls", _open_pull),
    ("POST", REPOSITORY + "/issues", _open_issue),
    ("POST", REPOSITORY + "/checks/{id:int}/rerequests", _rerequest_check),
    ("POST", ISSUE + "/pushes", _push),
    ("POST", ISSUE + "/base", _move_base),
    ("POST", ISSUE + "/retargets", _retarget),
    ("POST", ISSUE + "/suite-rerequests", _rerequest_suite),
    ("POST", ISSUE + "/acts", _act),
]
