"""The publisher's entry point: builds its components, and registers its endpoints and workers with the host."""

import asyncio
from datetime import timedelta

import httpx
from starlette.routing import Route

from wakeline.runtime.v1.events_pb2 import RunEnded
from wakeline.trajectory.v1.events_pb2 import RunsDeleted
from wakeline_chassis import secret_redaction
from wakeline_chassis.erasure.hooks import ErasureHooks
from wakeline_chassis.service_host import Host, run
from wakeline_chassis.services import GITHUB_PUBLISHER
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.api import admin_servicer, mcp, servicer, webhooks
from wakeline_github_publisher.api.authentication import Authentication
from wakeline_github_publisher.connections.management import ConnectionManager
from wakeline_github_publisher.erasure import check_writes_settled, erase_user, on_runs_deleted
from wakeline_github_publisher.github.client_factory import ClientFactory
from wakeline_github_publisher.github.transport import Transport
from wakeline_github_publisher.outcomes.worker import OutcomeWorker
from wakeline_github_publisher.publishing.check_updates import update_checks
from wakeline_github_publisher.publishing.receipt_waiter import ReceiptWaiter
from wakeline_github_publisher.publishing.redaction_backfill import redact_stored
from wakeline_github_publisher.publishing.worker import PublicationWorker, measure_publications
from wakeline_github_publisher.settings import PublisherSettings
from wakeline_github_publisher.snapshots.cache import SnapshotCache
from wakeline_github_publisher.store import tables
from wakeline_github_publisher.store.credential_cipher import CredentialCipher
from wakeline_github_publisher.tasks import attach_replay, attach_run
from wakeline_github_publisher.tasks.lifecycle import repeat_agent_request
from wakeline_github_publisher.tasks.review_requests import ReviewRequests
from wakeline_github_publisher.tools.authorizer import ToolAuthorizer
from wakeline_github_publisher.tools.commit_reader import CommitReader
from wakeline_github_publisher.tools.read_tools import ReadTools
from wakeline_github_publisher.tools.write_tools import WriteTools
from wakeline_github_publisher.webhooks.recovery import DeliveryRecovery, RecoveryWorker
from wakeline_github_publisher.webhooks.worker import DeliveryWorker


async def wire(host: Host, settings: PublisherSettings) -> None:
    database = host.database
    http = await host.resources.enter_async_context(httpx.AsyncClient())
    cipher = CredentialCipher(settings.encryption_keys_file)
    transport = Transport(http, settings.github_timeout_seconds)
    write_interval = timedelta(seconds=settings.write_interval_seconds)
    github = ClientFactory(
        transport, database, cipher, settings.github_api_urls, write_interval, settings.unpaced_api_urls
    )
    authorizer, waiter, recovery = (
        ToolAuthorizer(database, github),
        ReceiptWaiter(database, host.share_wakeups()),
        DeliveryRecovery(database, github),
    )
    authentication = Authentication(database, host.verifier, host.admission)
    snapshots = SnapshotCache()
    reader = CommitReader(database, authorizer, snapshots, settings.repository_wait_seconds)
    read_tools = ReadTools(database, authorizer, reader)
    write_tools = WriteTools(database, authorizer, read_tools, waiter)
    outcomes = OutcomeWorker(database, github, update_checks)
    token_lifetime = timedelta(seconds=settings.run_token_seconds)
    requests, replays = ReviewRequests(database, github), attach_replay.ReplayAttacher(database, github, token_lifetime)
    publisher = servicer.PublisherServicer(database, requests, replays, write_tools, outcomes, token_lifetime)
    admin = admin_servicer.AdminServicer(database, github, ConnectionManager(database, github, cipher), recovery)
    mcp_endpoint = mcp.McpEndpoint(publisher, authorizer, authentication, host.admission)
    await host.resources.enter_async_context(mcp_endpoint.running())

    host.serve(servicer.SERVICE, publisher, authentication.caller)
    host.serve(admin_servicer.SERVICE, admin)
    host.route(Route(mcp.PATH, mcp_endpoint, methods=["POST"]))
    host.route(Route(webhooks.PATH, webhooks.WebhookEndpoint(database, cipher, host.admission).post, methods=["POST"]))
    host.consume({RunEnded: attach_run.on_run_ended, RunsDeleted: on_runs_deleted})
    host.serve_erasure(ErasureHooks(tables.metadata, erase_user, check_writes_settled, snapshots.erase))
    host.run_in_background(snapshots.sweep)
    if not settings.paused:
        # Or the first review would wait for it.
        asyncio.get_running_loop().run_in_executor(None, secret_redaction.load_catalog)
    host.add_sampler(measure_publications)

    settle_window = timedelta(seconds=settings.github_timeout_seconds + settings.settling_seconds)
    public_url = str(settings.public_url or "").rstrip("/")
    recovery_interval = timedelta(seconds=settings.recovery_interval_seconds)
    push_quiet = timedelta(seconds=settings.push_quiet_seconds)
    host.add_worker(work_kinds.DELIVERIES, DeliveryWorker(github, push_quiet), slots=16)
    host.add_worker(work_kinds.PUBLICATIONS, PublicationWorker(github, waiter, settle_window, public_url), slots=32)
    host.add_worker(work_kinds.ATTACHMENT_EXPIRY, attach_run.expire_attachment, slots=4)
    host.add_worker(work_kinds.REPLAY_EXPIRY, attach_replay.expire_replay, slots=2)
    host.add_worker(work_kinds.OUTCOMES, outcomes, slots=4)
    host.add_worker(work_kinds.REDACTION, redact_stored, slots=1)
    host.add_worker(work_kinds.REMINDER, repeat_agent_request, slots=2)
    host.add_worker(work_kinds.RECOVERY, RecoveryWorker(recovery, recovery_interval), slots=4)


def main() -> None:
    run(GITHUB_PUBLISHER, PublisherSettings, wire)
