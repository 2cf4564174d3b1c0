"""Wires the service."""

from datetime import timedelta

import httpx
from starlette.routing import Route

from wakeline_chassis.erasure.hooks import ErasureHooks
from wakeline_chassis.host import Host, run
from wakeline_chassis.services import GITHUB_PUBLISHER
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.api import admin_servicer, events, mcp, servicer, webhooks
from wakeline_github_publisher.api.authentication import Authentication
from wakeline_github_publisher.connections.management import Connections
from wakeline_github_publisher.erasure import check_no_write_in_doubt, erase_user
from wakeline_github_publisher.github.client_factory import GitHub
from wakeline_github_publisher.github.transport import Transport
from wakeline_github_publisher.publishing.metrics import measure_publications
from wakeline_github_publisher.publishing.receipt_waiter import Progress
from wakeline_github_publisher.publishing.redaction_backfill import redact_stored
from wakeline_github_publisher.publishing.worker import Publisher
from wakeline_github_publisher.settings import PublisherSettings
from wakeline_github_publisher.store import tables
from wakeline_github_publisher.store.credential_cipher import Vault
from wakeline_github_publisher.tasks.review_requests import Requests
from wakeline_github_publisher.tools.authorizer import Gate
from wakeline_github_publisher.tools.read_tools import Reading
from wakeline_github_publisher.tools.write_tools import Writing
from wakeline_github_publisher.webhooks.recovery import Recovery
from wakeline_github_publisher.webhooks.worker import Dispatcher
from wakeline_github_publisher.workers.reaper import reap
from wakeline_github_publisher.workers.recoverer import Recoverer
from wakeline_github_publisher.workers.reminder import remind


async def wire(host: Host, settings: PublisherSettings) -> None:
    database = host.database
    http = await host.resources.enter_async_context(httpx.AsyncClient())
    vault = Vault(settings.encryption_keys_file)
    transport = Transport(http, settings.github_timeout_seconds)
    github = GitHub(
        transport, database, vault, settings.github_api_urls, timedelta(seconds=settings.write_interval_seconds)
    )
    gate, progress, recovery = Gate(database, github), Progress(database), Recovery(database, github)
    authentication = Authentication(database, host.verifier, host.admission)
    publisher = servicer.PublisherServicer(
        database,
        Requests(database, github),
        Writing(database, gate, Reading(database, gate), progress),
        timedelta(seconds=settings.run_token_seconds),
    )
    admin = admin_servicer.AdminServicer(database, github, Connections(database, github, vault), recovery)
    tools = mcp.McpDoor(publisher, gate, authentication, host.admission)
    await host.resources.enter_async_context(tools.running())

    host.serve(servicer.SERVICE, publisher, authentication.caller)
    host.serve(admin_servicer.SERVICE, admin)
    host.route(Route(mcp.PATH, tools, methods=["POST"]))
    host.route(Route(webhooks.PATH, webhooks.WebhookDoor(database, vault, host.admission).post, methods=["POST"]))
    host.consume(events.HANDLERS)
    host.serve_erasure(ErasureHooks(tables.metadata, erase_user, check_no_write_in_doubt))
    host.add_sampler(measure_publications)

    uncertainty = timedelta(seconds=settings.github_timeout_seconds + settings.settling_seconds)
    host.add_worker(work_kinds.DELIVERIES, Dispatcher(github), slots=16)
    host.add_worker(
        work_kinds.PUBLICATIONS,
        Publisher(github, progress, uncertainty, str(settings.public_url or "").rstrip("/")),
        slots=32,
    )
    host.add_worker(work_kinds.ATTACHMENT_EXPIRY, reap, slots=4)
    host.add_worker(work_kinds.REDACTION, redact_stored, slots=1)
    host.add_worker(work_kinds.REMINDER, remind, slots=2)
    host.add_worker(
        work_kinds.RECOVERY, Recoverer(recovery, timedelta(seconds=settings.recovery_interval_seconds)), slots=4
    )


def main() -> None:
    run(GITHUB_PUBLISHER, PublisherSettings, wire)
