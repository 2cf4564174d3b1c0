"""What people do on GitHub: create a repository, open a pull request, push and comment."""

import re
import time
from dataclasses import replace

from wakeline_sandbox import messages
from wakeline_sandbox.github import shapes
from wakeline_sandbox.github.api.calls import GitHub
from wakeline_sandbox.github.errors import Refusal
from wakeline_sandbox.github.records import Comment, Installation, Pull, Repository, Revision, User
from wakeline_sandbox.github.store import DEVELOPER
from wakeline_sandbox.github.webhooks import Webhooks


class People:
    def __init__(self, github: GitHub, webhooks: Webhooks) -> None:
        self._store = github.store
        self._site = github.site
        self._webhooks = webhooks

    def ensure_repository(self, installation: Installation, name: str) -> Repository:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,100}", name) or not name.strip("."):
            raise Refusal(422, f"GitHub would not accept {name!r} as a repository's name.")
        store, owner = self._store, installation.account
        return store.repository_named(owner.login, name) or store.repositories.put(
            Repository(store.next_id(), installation.id, owner, name, time.time())
        )

    async def open_pull(self, repository: Repository, proposal: messages.Proposal) -> messages.PullRequest:
        store, author, now = self._store, proposal.author, time.time()
        revision = await self._uploaded(repository, proposal)
        pull = Pull(
            id=store.next_id(),
            repository_id=repository.id,
            number=len(store.pulls.under(repository.id)) + 1,
            title=proposal.title,
            author=User(author.id, author.login) if author else store.person(DEVELOPER),
            draft=proposal.draft,
            base_ref=proposal.base_ref,
            head_ref=proposal.head_ref,
            revisions=(revision,),
            created_at=now,
            updated_at=now,
        )
        return await self._save_and_announce(repository, pull, {"action": "opened"}, proposal.deliver)

    async def push(self, repository: Repository, pull: Pull, proposal: messages.Proposal) -> messages.PullRequest:
        revision = await self._uploaded(repository, proposal)
        pull = self._store.pulls.get((repository.id, pull.number)) or pull
        event = {"action": "synchronize", "before": pull.current.head_sha, "after": revision.head_sha}
        moved = replace(pull, revisions=(*pull.revisions, revision), updated_at=time.time())
        return await self._save_and_announce(repository, moved, event, proposal.deliver)

    def comment(self, pull: Pull, remark: messages.Remark) -> Comment:
        author = self._store.person(remark.login)
        comment = Comment(self._store.next_id(), pull.id, author, remark.body, time.time(), listed_at=0)
        return self._store.comments.put(comment)

    async def _uploaded(self, repository: Repository, proposal: messages.Proposal) -> Revision:
        for sha in (proposal.base_sha, proposal.head_sha):
            if await self._store.objects(repository).commit(sha) is None:
                raise Refusal(422, f"The commit {sha!r} was not uploaded.")
        return Revision(proposal.base_sha, proposal.head_sha)

    async def _save_and_announce(
        self, repository: Repository, pull: Pull, event: shapes.Json, deliver: bool
    ) -> messages.PullRequest:
        store, site = self._store, self._site
        store.pulls.put(pull)
        repository = self._move_branches(repository, pull)
        files = await store.objects(repository).diff(pull.current)
        payload = {
            **event,
            "number": pull.number,
            "pull_request": shapes.pull_request(site, store, repository, pull, files),
            "repository": shapes.repository(site, repository),
            "installation": shapes.identity("Installation", repository.installation_id),
            "sender": shapes.user(site, pull.author),
        }
        delivery = self._webhooks.record("pull_request", payload)
        return messages.PullRequest(
            installation_id=repository.installation_id,
            repository=repository.full_name,
            repository_id=repository.id,
            number=pull.number,
            head_sha=pull.current.head_sha,
            html_url=site.pull_page(repository, pull),
            delivery_id=delivery.id,
            delivery_status=await self._webhooks.send(delivery) if deliver else 0,
        )

    def _move_branches(self, repository: Repository, pull: Pull) -> Repository:
        latest = self._store.repositories.get(repository.id) or repository
        moved = {pull.base_ref: pull.current.base_sha, pull.head_ref: pull.current.head_sha}
        default_branch = latest.default_branch if latest.branches else pull.base_ref
        return self._store.repositories.put(
            replace(latest, default_branch=default_branch, branches=latest.branches | moved)
        )
