"""Control API routes for an account owner's actions: App installations, repositories, users and their roles."""

import re
import time
from dataclasses import replace

from wakeline_sandbox import control_types
from wakeline_sandbox.control.routing import INSTALLATION, REPOSITORY, Call, Routes, emit_webhook, repository_payload
from wakeline_sandbox.github import auth, payloads
from wakeline_sandbox.github.errors import HttpError
from wakeline_sandbox.github.records import DEFAULT_PERMISSIONS, Repository

PERSONAL_TOKEN_SECONDS = 30 * 24 * 3600
JOB_TOKEN_SECONDS = 6 * 3600


async def _install(call: Call) -> int:
    return call.store.install(call.body(dict[str, str]) or DEFAULT_PERMISSIONS).id


async def _act_on_installation(call: Call) -> control_types.WebhookResult:
    act, installation, store = call.body(control_types.UserAction), call.installation(), call.store
    payload: payloads.Json = {"action": act.action}
    match act.action:
        case "suspend" | "unsuspend":
            installation = replace(installation, suspended_at=time.time() if act.action == "suspend" else None)
        case "deleted":
            installation = replace(installation, uninstalled=True)
            owned = store.repositories.under(installation.account.login)
            payload["repositories"] = [
                _repository_summary(repository) for repository in owned if not repository.removed
            ]
        case _:
            raise HttpError(422, f"The sandbox knows no action {act.action!r} on an installation.")
    payload["installation"] = payloads.installation(call.github.site, store, store.installations.put(installation))
    return await emit_webhook(call.github, "installation", payload, store.person(act.login), act.deliver)


async def _subscribe(call: Call) -> None:
    call.store.installations.put(replace(call.installation(), events=call.body(tuple[str, ...])))


async def _ensure_repository(call: Call) -> int:
    store, installation, name = call.store, call.installation(), _validate_name(call.named["name"])
    repository = store.repository_named(installation.account.login, name) or store.repositories.put(
        Repository(store.next_id(), installation.id, installation.account, name, time.time())
    )
    return repository.id


async def _rename_repository(call: Call) -> control_types.WebhookResult:
    act, before, store = call.body(control_types.UserAction), call.repository(), call.store
    if store.repository_named(before.owner.login, _validate_name(act.name)):
        raise HttpError(422, f"The account already has a repository named {act.name!r}.")
    after = replace(before, name=act.name, former_names=(*before.former_names, before.name.lower()))
    payload = {
        "action": "renamed",
        "changes": {"repository": {"name": {"from": before.name}}},
        **repository_payload(call.github, store.repositories.put(after)),
    }
    return await emit_webhook(call.github, "repository", payload, store.person(act.login), act.deliver)


async def _select_repository(call: Call) -> control_types.WebhookResult:
    act, store = call.body(control_types.UserAction), call.store
    repository = store.repositories.put(replace(call.repository(), removed=act.action == "removed"))
    payload = {
        "action": "removed" if repository.removed else "added",
        "installation": payloads.installation(call.github.site, store, store.installation_of(repository)),
        "repository_selection": "selected",
        "repositories_added": [] if repository.removed else [_repository_summary(repository)],
        "repositories_removed": [_repository_summary(repository)] if repository.removed else [],
        "requester": None,
    }
    return await emit_webhook(call.github, "installation_repositories", payload, store.person(act.login), act.deliver)


async def _ensure_account(call: Call) -> control_types.Account:
    person = call.store.person(call.named["login"])
    return control_types.Account(person.login, person.id)


async def _set_role(call: Call) -> None:
    installation, person = call.installation(), call.store.person(call.named["login"])
    (role,) = call.body(tuple[control_types.Role])
    call.store.installations.put(replace(installation, roles={**installation.roles, person.login.lower(): role}))


async def _issue_personal_token(call: Call) -> str:
    login, expires_at = call.store.person(call.named["login"]).login, int(time.time()) + PERSONAL_TOKEN_SECONDS
    return auth.issue_token(call.store.app, auth.Grant(None, auth.PERSONAL_PERMISSIONS, None, expires_at, login))


async def _issue_job_token(call: Call) -> str:
    repository, expires_at = call.repository(), int(time.time()) + JOB_TOKEN_SECONDS
    permissions = {**call.body(dict[str, str]), "metadata": "read"}
    grant = auth.Grant(repository.installation_id, permissions, [repository.id], expires_at, is_job=True)
    return auth.issue_token(call.store.app, grant)


def _validate_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,100}", name) or not name.strip("."):
        raise HttpError(422, f"GitHub would not accept {name!r} as a repository's name.")
    return name


def _repository_summary(repository: Repository) -> payloads.Json:
    names = {"name": repository.name, "full_name": repository.full_name}
    return {**payloads.identity("Repository", repository.id), **names, "private": True}


ROUTES: Routes = [
    ("POST", "/installations", _install),
    ("POST", INSTALLATION + "/acts", _act_on_installation),
    ("PUT", INSTALLATION + "/repositories/{name}", _ensure_repository),
    ("PUT", INSTALLATION + "/events", _subscribe),
    ("PUT", INSTALLATION + "/roles/{login}", _set_role),
    ("POST", REPOSITORY + "/name", _rename_repository),
    ("POST", REPOSITORY + "/selection", _select_repository),
    ("POST", REPOSITORY + "/job-tokens", _issue_job_token),
    ("PUT", "/accounts/{login}", _ensure_account),
    ("POST", "/accounts/{login}/tokens", _issue_personal_token),
]
