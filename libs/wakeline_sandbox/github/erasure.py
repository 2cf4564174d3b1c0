"""Erases repositories from the sandbox, including their source code, comments, reviews, checks and webhooks."""

import json
from collections.abc import Collection

from wakeline_sandbox.github.records import Repository
from wakeline_sandbox.github.store import Store


def erase(store: Store, installation_ids: Collection[int], repository_ids: Collection[int]) -> int:
    """Erases the given repositories and all repositories of the given installations. Returns the number erased."""
    selected = [
        repository
        for installation in store.installations.under()
        for repository in store.repositories.under(installation.account.login)
        if installation.id in installation_ids or repository.id in repository_ids
    ]
    _erase_webhooks(store, {repository.id for repository in selected})
    for repository in selected:
        _erase_repository(store, repository)
    store.compact()
    return len(selected)


def _erase_webhooks(store: Store, repository_ids: Collection[int]) -> None:
    for attempt in store.attempts.under():
        if attempt.repository_id in repository_ids:
            store.attempts.delete(attempt)
    for delivery in store.deliveries.under():
        if json.loads(delivery.body).get("repository", {}).get("id") in repository_ids:
            store.deliveries.delete(delivery)


def _erase_repository(store: Store, repository: Repository) -> None:
    """Deletes a repository's records, children before parents, so that an interrupted erasure can be retried."""
    store.objects(repository).remove()
    for check in store.checks.all():
        if check.repository_id == repository.id:
            store.checks.delete(check)
    for issue in store.issues_of(repository):
        for table in (store.comments, store.reactions, store.reviews):
            table.delete_under(issue.id)
    for owned in (store.earlier_pulls, store.merge_groups, store.pulls, store.issues):
        owned.delete_under(repository.id)
    store.repositories.delete(repository)
