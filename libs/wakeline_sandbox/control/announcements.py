"""Tells the App what a person has done."""

from wakeline_sandbox import messages
from wakeline_sandbox.github import shapes
from wakeline_sandbox.github.api.calls import GitHub
from wakeline_sandbox.github.records import Issue, Pull, Repository, User


async def announce(github: GitHub, event: str, payload: shapes.Json, sender: User, deliver: bool) -> messages.Sent:
    delivery = github.webhooks.record(event, {**payload, "sender": shapes.user(github.site, sender)})
    return messages.Sent(delivery.id, await github.webhooks.send(delivery) if deliver else 0)


def about_repository(github: GitHub, repository: Repository) -> shapes.Json:
    return {
        "repository": shapes.repository(github.site, repository),
        "installation": shapes.identity("Installation", repository.installation_id),
    }


def about_issue(github: GitHub, repository: Repository, issue: Issue) -> shapes.Json:
    return {"issue": shapes.issue(github.site, github.store, repository, issue), **about_repository(github, repository)}


async def about_pull(github: GitHub, repository: Repository, pull: Pull) -> shapes.Json:
    files = await github.store.objects(repository).diff(pull.current)
    shape = shapes.pull_request(github.site, github.store, repository, pull, files)
    return {"pull_request": shape, **about_repository(github, repository)}
