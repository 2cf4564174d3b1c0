"""Tells the App what a person has done."""

from wakeline_sandbox import control_api
from wakeline_sandbox.github import payloads
from wakeline_sandbox.github.api.routing import GitHub
from wakeline_sandbox.github.records import Issue, Pull, Repository, User


async def announce(github: GitHub, event: str, payload: payloads.Json, sender: User, deliver: bool) -> control_api.Sent:
    delivery = github.webhooks.record(event, {**payload, "sender": payloads.user(github.site, sender)})
    return control_api.Sent(delivery.id, await github.webhooks.send(delivery) if deliver else 0)


def about_repository(github: GitHub, repository: Repository) -> payloads.Json:
    return {
        "repository": payloads.repository(github.site, repository),
        "installation": payloads.identity("Installation", repository.installation_id),
    }


def about_issue(github: GitHub, repository: Repository, issue: Issue) -> payloads.Json:
    return {
        "issue": payloads.issue(github.site, github.store, repository, issue),
        **about_repository(github, repository),
    }


async def about_pull(github: GitHub, repository: Repository, pull: Pull) -> payloads.Json:
    files = await github.store.objects(repository).diff(pull.current)
    shape = payloads.pull_request(github.site, github.store, repository, pull, files)
    return {"pull_request": shape, **about_repository(github, repository)}
