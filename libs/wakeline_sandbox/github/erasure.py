"""Removes repositories from the sandbox, with their source code and all that was said about them."""

import json
from collections.abc import Collection

from wakeline_sandbox.github.records import Repository
from wakeline_sandbox.github.store import Store


def erase(store: Store, installation_ids: Collection[int], repository_ids: Collection[int]) -> int:
    """Erases these repositories and all those of these installations. Returns how many there were."""
    doomed = [
        repository
        for installation in store.installations.under()
        for repository in store.repositories.under(installation.account.login)
        if installation.id in installation_ids or repository.id in repository_ids
    ]
    _erase_webhooks(store, {repository.id for repository in doomed})
    for repository in doomed:
        _erase_repository(store, repository)
    store.compact()
    return len(doomed)


def _erase_webhooks(store: Store, repository_ids: Collection[int]) -> None:
    for attempt in store.attempts.under():
        if attempt.repository_id in repository_ids:
            store.attempts.delete(attempt)
    for delivery in store.deliveries.under():
        if json.loads(delivery.body).get("repository", {}).get("id") in repository_ids:
            store.deliveries.delete(delivery)


def _erase_repository(store: Store, repository: Repository) -> None:
    """Each record goes after those that are found through it, so that an interrupted erasure can be repeated."""
    store.objects(repository).remove()
    for check in store.checks.all():
        if check.repository_id == repository.id:
            store.checks.delete(check)
    for issue in store.issues_of(repository):
        for table in (store.comments, store.reactions, store.reviews):
            table.delete_under(issue.id)
    store.pulls.delete_under(repository.id)
    store.issues.delete_under(repository.id)
    store.repositories.delete(repository)
