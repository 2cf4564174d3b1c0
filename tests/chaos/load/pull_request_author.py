"""Works on the sandbox's GitHub: opens pull requests, pushes to them, and asks about findings."""

import asyncio
import time
from dataclasses import asdict

from tests.chaos.settings import TENANTS
from tests.support.git_repositories import Repository
from wakeline.publisher.v1 import admin_pb2
from wakeline_sandbox.changes import snapshot

# After this it moves on, and leaves it to the checker to miss the review.
_WAIT_SECONDS = 90


async def connect(operator, author):
    """Returns the tenant's installation."""
    sandbox = operator.crowd.cluster.sandbox_client
    app, installation_id = await asyncio.to_thread(sandbox.app), await asyncio.to_thread(sandbox.install)
    request = admin_pb2.CreateConnectionRequest(
        connection_id="github",
        settings={
            "api_url": app.api_url,
            "app_id": app.app_id,
            "installation_id": installation_id,
            "reviewers": [{"name": "review", "agent_profile": TENANTS[operator.tenant]}],
        },
        credentials={"private_key": app.private_key, "webhook_secret": app.webhook_secret},
    )
    await operator.ask("github_admin.CreateConnection", request)
    link = {"github_account_id": app.author.id, "user": author}
    await operator.ask("github_admin.LinkAccounts", admin_pb2.LinkAccountsRequest(connection_id="github", links=[link]))
    return installation_id


async def propose_a_change(me):
    sandbox, branch = me.crowd.cluster.sandbox_client, me.new_id()
    pull = await asyncio.to_thread(_push, me, branch)
    if me.rng.random() < 0.3:
        await me.think(1)
        pull = await asyncio.to_thread(_push, me, branch, pull)
    if me.rng.random() < 0.3:
        status = await asyncio.to_thread(sandbox.redeliver, pull.delivery_id)
        me.note("webhook", delivery_id=pull.delivery_id, status=status)

    published = await _once_reviewed(me, pull)
    threads = [comment.id for review in published.reviews for comment in review.comments]
    if threads and me.rng.random() < 0.5:
        question = f"{me.new_id()} asks why."
        reply = await asyncio.to_thread(sandbox.reply, pull, threads[0], question, deliver=True)
        me.note("asked", pull=asdict(pull), thread_id=threads[0], delivery_id=reply.delivery_id)
        me.note("webhook", delivery_id=reply.delivery_id, status=reply.delivery_status)
    elif me.rng.random() < 0.5:
        await asyncio.to_thread(_push, me, branch, pull)
    await me.think(0.3)


def _push(me, branch, pull=None):
    """Commits a file with a fault that the stand-in finds. Without a pull request, it opens one."""
    sandbox, path = me.crowd.cluster.sandbox_client, me.crowd.cluster.home.root / "repositories" / me.name
    is_new = not path.exists()
    repository = Repository(path)
    if is_new:
        repository.commit({"README.md": "A project.\n"})
    if not pull:
        repository.git("switch", "--create", branch, "main")
    repository.commit({f"{me.new_id().replace('-', '_')}.py": "import os\n"})
    with snapshot(path, base="main") as change:
        if pull:
            pull = sandbox.push(pull, change)
        else:
            pull = sandbox.open_pull_request(change, installation_id=me.crowd.installations[me.tenant])
    me.note("pushed", pull=asdict(pull))
    me.note("webhook", delivery_id=pull.delivery_id, status=pull.delivery_status)
    me.made("delivery", pull.delivery_id)
    return pull


async def _once_reviewed(me, pull):
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        published = await asyncio.to_thread(me.crowd.cluster.sandbox_client.published, pull)
        is_over = any(check.conclusion for check in published.checks)
        if is_over or me.crowd.ending.is_set() or time.monotonic() > deadline:
            return published
        await asyncio.sleep(0.5)
