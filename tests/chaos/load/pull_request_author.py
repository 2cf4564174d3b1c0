"""Works on the sandbox's GitHub: opens, pushes to, retargets and queues pull requests, and asks about findings."""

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
    # The rounds take turns, so that even a short run has each habit.
    habit = (_push_and_ask, _retarget, _push_and_ask, _go_through_the_merge_queue)[
        (me.rounds + list(TENANTS).index(me.tenant)) % 4
    ]
    await habit(me, me.new_id())
    await me.think(0.3)


async def _push_and_ask(me, branch):
    sandbox = me.crowd.cluster.sandbox_client
    pull = await asyncio.to_thread(_push, me, branch)
    while me.rng.random() < 0.3:
        await me.think(1)
        pull = await asyncio.to_thread(_push, me, branch, pull)
    await _sometimes_redeliver(me, pull)

    published = await _published_once(me, pull, _is_reviewed)
    threads = [comment.id for review in published.reviews for comment in review.comments]
    if threads and me.rng.random() < 0.6:
        question = f"{me.new_id()} asks why."
        reply = await asyncio.to_thread(sandbox.reply, pull, threads[0], question, deliver=True)
        me.note("asked", pull=asdict(pull), thread_id=threads[0], delivery_id=reply.delivery_id)
        _note_webhook(me, reply)
    elif me.rng.random() < 0.5:
        await asyncio.to_thread(_push, me, branch, pull)


async def _retarget(me, branch):
    """Opens a pull request on top of another branch, and moves it to `main` during its review or after."""
    repository, parent = await asyncio.to_thread(_repository, me), f"{branch}-parent"
    await asyncio.to_thread(repository.git, "switch", "--create", parent, "main")
    gained_path = await asyncio.to_thread(_commit_a_fault, me, repository)
    pull = await asyncio.to_thread(_push, me, branch, base=parent)
    await (_published_once(me, pull, _is_reviewed) if me.rng.random() < 0.5 else me.think(1))

    def retarget():
        with snapshot(repository.path, base="main") as change:
            return me.crowd.cluster.sandbox_client.retarget(pull, change)

    moved = await asyncio.to_thread(retarget)
    me.note("retargeted", pull=asdict(moved), gained_path=gained_path)
    _note_webhook(me, moved)
    await _sometimes_redeliver(me, moved)
    await _published_once(me, moved, _is_reviewed)


async def _go_through_the_merge_queue(me, branch):
    """Queues a pull request during its review or after. Its group is merged, or destroyed while it waits."""
    sandbox = me.crowd.cluster.sandbox_client
    pull = await asyncio.to_thread(_push, me, branch)
    # GitHub would not queue a pull request that has no check yet.
    if not (await _published_once(me, pull, _is_reviewed if me.rng.random() < 0.3 else _has_a_check)).checks:
        return
    group = await asyncio.to_thread(sandbox.enqueue, pull)
    me.note("enqueued", pull=asdict(pull), group_sha=group.head_sha)
    _note_webhook(me, group)
    await _sometimes_redeliver(me, group)
    gives_up = me.rng.random() < 0.3
    checks = (
        await _published_once(me, pull, lambda seen: any(gives_up or each.conclusion for each in seen.group_checks))
    ).group_checks
    if checks:
        await asyncio.to_thread(sandbox.dequeue, pull, merged=bool(checks[0].conclusion))
        me.note("dequeued", group_sha=group.head_sha)


def _repository(me):
    path = me.crowd.cluster.home.root / "repositories" / me.name
    is_new = not path.exists()
    repository = Repository(path)
    if is_new:
        repository.commit({"README.md": "A project.\n"})
    return repository


def _commit_a_fault(me, repository):
    """Commits a file with a fault that the stand-in finds, and returns its path."""
    path = f"{me.new_id().replace('-', '_')}.py"
    repository.commit({path: "import os\n"})
    return path


def _push(me, branch, pull=None, base="main"):
    """Pushes a commit. Without a pull request, it opens one."""
    sandbox, repository = me.crowd.cluster.sandbox_client, _repository(me)
    if not pull:
        repository.git("switch", "--create", branch, base)
    _commit_a_fault(me, repository)
    with snapshot(repository.path, base=base) as change:
        if pull:
            pull = sandbox.push(pull, change)
        else:
            pull = sandbox.open_pull_request(change, installation_id=me.crowd.installations[me.tenant])
    me.note("pushed", pull=asdict(pull))
    _note_webhook(me, pull)
    me.made("delivery", pull.delivery_id)
    return pull


def _note_webhook(me, sent):
    me.note("webhook", delivery_id=sent.delivery_id, status=sent.delivery_status)


async def _sometimes_redeliver(me, sent):
    if me.rng.random() < 0.3:
        status = await asyncio.to_thread(me.crowd.cluster.sandbox_client.redeliver, sent.delivery_id)
        me.note("webhook", delivery_id=sent.delivery_id, status=status)


def _has_a_check(published):
    return published.checks


def _is_reviewed(published):
    return published.checks and published.checks[-1].conclusion not in (None, "cancelled")


async def _published_once(me, pull, is_ready):
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        published = await asyncio.to_thread(me.crowd.cluster.sandbox_client.published, pull)
        if is_ready(published) or me.crowd.ending.is_set() or time.monotonic() > deadline:
            return published
        await asyncio.sleep(0.5)
