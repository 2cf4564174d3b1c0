"""Attaches a run that replays a past review, and removes what it leaves when its token expires or it is deleted."""

from dataclasses import dataclass, replace
from datetime import timedelta

from wakeline.publisher.v1.service_pb2 import AttachReplayRequest
from wakeline.trajectory.v1.events_pb2 import RunsDeleted
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.record_mapper import to_row
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import Caller, service_caller
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher import errors, work_kinds
from wakeline_github_publisher.entities.pull_request import Comparison, Person, Pull
from wakeline_github_publisher.entities.replay import Replay
from wakeline_github_publisher.entities.task import Tool
from wakeline_github_publisher.github import pull_requests
from wakeline_github_publisher.github.client_factory import ClientFactory
from wakeline_github_publisher.github.comparisons import MAX_COMPARED_FILES
from wakeline_github_publisher.github.errors import GitHubRefused, ignore_not_found
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.store import account_links
from wakeline_github_publisher.store import replays as store
from wakeline_github_publisher.store.queries import connections
from wakeline_github_publisher.store.replays import replays
from wakeline_github_publisher.tasks import replay_sources, run_token
from wakeline_github_publisher.tasks.authorization import NO_RIGHT_TO_READ, ReplayAuthorization
from wakeline_github_publisher.tasks.review_requests import readers

# Attaching again keeps these.
_SUBMITTED = ("review", "request_digest")


@dataclass(frozen=True)
class ReplayAttacher:
    database: Database
    github: ClientFactory
    token_lifetime: timedelta

    async def attach(self, caller: Caller, request: AttachReplayRequest) -> tuple[Replay, str]:
        """Returns the replay and its new token, which is empty if the request only validates."""
        service, owner = service_caller(caller.tenant), caller.owner_for(request.owner)
        async with self.database.transaction(service) as tx:
            replay = await _find_same(tx, request, owner)
        # An operator may have attached the run for a member, who does not gain the operator's right by that.
        if replay is None or replay.inputs is None or not (replay.reader_id or caller.sees_whole_tenant):
            replay = await self._admit(caller, request, owner)
        if request.validate_only:
            return replay, ""
        token = run_token.mint(caller.tenant)
        async with self.database.transaction(service) as tx:
            await replays.insert_new(tx, replay)
            await _find_same(tx, request, owner)
            admitted = {name: value for name, value in to_row(replay).items() if name not in _SUBMITTED}
            renewed = {"token_hash": run_token.hashed(token), "expire_time": tx.now + self.token_lifetime}
            replay = await replays.update(tx, replay, **admitted | renewed)
            tx.schedule(work_kinds.REPLAY_EXPIRY, replay.run_id, replay.expire_time)
        return replay, token

    async def _admit(self, caller: Caller, request: AttachReplayRequest, owner: str) -> Replay:
        """Checks the caller's right to the repository, and that GitHub still has what the review read."""
        tenant = caller.tenant
        if request.HasField("inputs"):
            source = await replay_sources.of_other_platform(self.database, self.github, tenant, request.inputs)
        else:
            source = await replay_sources.of_run(self.database, caller, request.source_run_id)
        async with self.database.transaction(service_caller(tenant)) as tx:
            replay = Replay(
                run_id=request.run_id,
                source_run_id=request.source_run_id,
                source_task_id=source.task_id,
                owner=owner,
                connection_id=source.connection.connection_id,
                repository_id=source.repository_id,
                repository=source.repository,
                repository_url="",
                reader_login="",
                reader_id=0,
                inputs=source.inputs,
                expire_time=tx.now,
            )
            authorization = await load_replay_authorization(tx, replay)
            accounts = await account_links.accounts(tx, replay.connection_id, caller.user)
            has_files = await store.packed_files_of(tx, replay) is not None
        authorization.check()
        if not self.github.allows(source.connection.settings.api_url):
            raise errors.ReviewNotReplayable("The review's GitHub is not among WAKELINE_GITHUB_API_URLS.")
        repository = self.github.repository(tenant, source.connection, source.repository_id, source.repository)
        repository = repository.read_only()
        if not caller.sees_whole_tenant:
            reader = await _first_reader(repository, accounts, is_known=bool(source.task_id))
            replay = replace(replay, reader_login=reader.login, reader_id=reader.account_id)
        if refusal := authorization.tool_refusal(Tool.READ_PULL_REQUEST):
            raise errors.ReviewNotReplayable(refusal)
        replay = replace(replay, repository_url=await _web_address(repository))
        await _check_commits(repository, replay, has_files=has_files)
        return replay


async def load_replay_authorization(tx: Transaction, replay: Replay) -> ReplayAuthorization:
    return ReplayAuthorization(
        task=replay.task,
        connection=await connections.get(tx, connection_id=replay.connection_id),
        attachment=None,
        initiator_is_linked=await account_links.user(tx, replay.connection_id, replay.reader_id) == replay.owner,
        is_superseded=False,
        read_time=tx.now,
        replay=replay,
    )


async def expire_replay(lease: Lease) -> None:
    """Keeps only the review of a replay whose token has expired, and nothing if it has no review."""
    async with lease.transaction() as tx:
        replay = await replays.find(tx, run_id=lease.subject, lock=True)
        if replay and replay.expire_time > tx.now:
            tx.schedule(work_kinds.REPLAY_EXPIRY, replay.run_id, replay.expire_time)
        elif replay and replay.review:
            await replays.update(tx, replay, inputs=None, token_hash=None)
        elif replay:
            await store.delete(tx, replay.run_id)


async def on_runs_deleted(tx: Transaction, event: RunsDeleted) -> None:
    for run_id in await store.forget_runs(tx, event.run_ids):
        tx.schedule(work_kinds.REPLAY_EXPIRY, run_id)


async def _find_same(tx: Transaction, request: AttachReplayRequest, owner: str) -> Replay | None:
    replay = await replays.find(tx, run_id=request.run_id, lock=True)
    asked = (owner, request.source_run_id, request.HasField("inputs"))
    if replay and (replay.owner, replay.source_run_id, not replay.source_task_id) != asked:
        raise errors.RunExists("The run id was used for another replay.")
    if replay and replay.is_deleted:
        raise errors.TaskEnded("The replay's run, or the run that it repeats, was deleted.")
    return replay


async def _first_reader(repository: Repository, accounts: list[int], *, is_known: bool) -> Person:
    """Returns an account that can read the repository. A member must not learn of one that they do not know of."""
    async for person, _ in readers(repository, accounts):
        return person
    raise errors.AuthorizationChanged(NO_RIGHT_TO_READ) if is_known else replay_sources.no_connection()


async def _web_address(repository: Repository) -> str:
    with ignore_not_found():
        return str((await repository.request("GET", "")).json()["html_url"])
    raise errors.RepositoryNotFound("GitHub no longer has the review's repository.")


async def _check_commits(repository: Repository, replay: Replay, *, has_files: bool) -> None:
    """Raises unless the whole change can be read. It completes inputs that were inferred from a task."""
    inputs, pull = replay.original, replay.pull
    if not inputs.base_sha:
        pull = replace(pull, base_sha=(await pull_requests.pull(repository, pull.metadata.number)).base_sha)
    compared = await _compare(repository, pull)
    if not inputs.base_sha and compared.merge_base == inputs.head_sha:
        raise errors.ReviewNotReplayable("The review's base was not recorded, and its commit has been merged.")
    # The base branch's present tip could have later rules.
    inputs.base_sha = inputs.base_sha or compared.merge_base
    listed, expected = len(compared.files), pull.metadata.changed_files
    is_whole = listed >= expected if expected else bool(compared.head_tree_id) and listed < MAX_COMPARED_FILES
    if not (is_whole or has_files):
        raise errors.ReviewNotReplayable(
            "The change is too large for GitHub to compare, and its diff was not recorded."
        )
    inputs.overview.pull_request.changed_files = expected or listed


async def _compare(repository: Repository, pull: Pull) -> Comparison:
    try:
        return await pull_requests.comparison(repository, pull)
    except GitHubRefused as refusal:
        raise (errors.CommitsGone() if refusal.status_code in (404, 422) else refusal) from None
