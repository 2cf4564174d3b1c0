"""Runs a service's gRPC server, HTTP server and background tasks, from startup to graceful shutdown."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import AsyncExitStack
from typing import Any

import sqlalchemy as sa
import structlog
from starlette.routing import BaseRoute

from wakeline_chassis import gc_tuning, process_setup
from wakeline_chassis import settings as configuration
from wakeline_chassis.call_admission import Admission
from wakeline_chassis.database import tables
from wakeline_chassis.database.backlog_metrics import Backlog, Sampler
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.startup_checks import check_database
from wakeline_chassis.erasure import servicer as erasure
from wakeline_chassis.erasure.hooks import ErasureHooks
from wakeline_chassis.errors import StartupError
from wakeline_chassis.events import parked_event_servicer as parked
from wakeline_chassis.events.broker import consumers_of
from wakeline_chassis.events.consumer import Consumer
from wakeline_chassis.events.inbox import Handlers, Inbox, Redactors
from wakeline_chassis.events.relay import Relay
from wakeline_chassis.events.wakeups import ReplicaWakeups
from wakeline_chassis.http_server import HttpServer
from wakeline_chassis.identity.caller import Role
from wakeline_chassis.identity.verifier import Verifier
from wakeline_chassis.rpc.interceptor import Authenticate
from wakeline_chassis.rpc.server import DEFAULT_MAX_REQUEST_BYTES, GrpcServer
from wakeline_chassis.search import indexer
from wakeline_chassis.search import servicer as search
from wakeline_chassis.search.corpus import Corpus
from wakeline_chassis.services import Service
from wakeline_chassis.settings import Address, S, ServiceSettings
from wakeline_chassis.telemetry import logs
from wakeline_chassis.tenants import servicer as tenants
from wakeline_chassis.tenants.settings import RETENTION, RateLimitRefresher
from wakeline_chassis.work.poller import WorkPoller
from wakeline_chassis.work.queue_poller import BatchHandler, QueuePoller
from wakeline_chassis.work.worker import Handler, Worker

log = structlog.get_logger()

# A background task that runs until the service stops.
Actor = Callable[[], Coroutine[Any, Any, object]]


class Host:
    """Holds a service's shared resources. The service's `app.py` registers its servicers, routes and workers here."""

    def __init__(self, service: Service, settings: ServiceSettings, max_request_bytes: int) -> None:
        self._service = service
        self._settings = settings
        self._broker_url = settings.rabbitmq_url.get_secret_value()
        if not self._broker_url.startswith(("amqp://", "amqps://")):
            raise StartupError("WAKELINE_RABBITMQ_URL must begin with amqp:// or amqps://.")
        self._urls = settings.database_url.get_secret_value(), settings.worker_database_url.get_secret_value()
        self._grpc = GrpcServer(settings, max_request_bytes)
        self._http = HttpServer(settings)

        self.database = Database(*self._urls, connections=settings.database_connections)
        self.verifier = Verifier(settings.issuers)
        self.admission = Admission(
            tenant_rate=settings.tenant_calls_per_second,
            tenant_concurrency=settings.tenant_concurrent_calls,
            concurrency=settings.concurrent_calls,
            tenant_streams=settings.tenant_concurrent_streams,
            streams=settings.concurrent_streams,
            bytes_in_flight=settings.bytes_in_flight,
        )
        # Closed last, after the calls and the work that use them.
        self.resources = AsyncExitStack()
        self.resources.push_async_callback(self.database.close)
        self._poller = WorkPoller(self.database, self._urls[1])
        self._work_kinds: set[str] = set()
        self._draining: list[Worker] = []
        self._has_search = False
        self._check_spend: tenants.CheckSpend | None = None
        self.stopping = asyncio.Event()
        self._backlog = Backlog(self.database, self._work_kinds)
        relay = Relay(self.database, self._broker_url, service.name)
        self._actors: list[Actor] = [relay.run, self._poller.run, self._backlog.run]

    def serve(
        self,
        descriptor: Any,
        servicer: object,
        authenticate: Authenticate | None = None,
        *,
        roles: frozenset[Role] = frozenset(),
    ) -> None:
        """Registers a gRPC service. `roles` says who may call a third-party API, whose proto cannot declare that."""
        self._grpc.add(descriptor, servicer, authenticate or self.verifier.caller, self.admission, roles)

    def route(self, route: BaseRoute) -> None:
        self._http.routes.append(route)

    def consume(self, handlers: Handlers, redactors: Redactors | None = None) -> None:
        inbox = Inbox(self.database, handlers, redactors)
        for event_type in inbox.event_types:
            if self._service.name not in consumers_of(event_type):
                raise StartupError(f"{event_type} does not name {self._service.name} among its consumers.")
        if not self._settings.paused:
            self._actors += [Consumer(inbox, self._broker_url, self._service.name).run, inbox.prune_old_ids]
        self.serve(parked.SERVICE, parked.ParkedEventServicer(self.database, inbox))

    def share_wakeups(self) -> ReplicaWakeups:
        """Connects this replica to the service's others, so that a change on one wakes those who wait on any."""
        wakeups = ReplicaWakeups(self._broker_url, self._service.name)
        self._actors.append(wakeups.run)
        return wakeups

    def serve_erasure(self, hooks: ErasureHooks) -> None:
        self.serve(erasure.SERVICE, erasure.ErasureServicer(self.database, hooks, self._settings.platform_name or ""))

    def serve_search(self, corpus: Corpus) -> None:
        """Serves and maintains a search index. The service's erasure must go through `indexer.erasing_too`."""
        self._has_search = True
        index = functools.partial(indexer.index_unless_busy, corpus=corpus)
        indexing = self.poll_queue(tables.search_queue, index, seconds=indexer.POLL_SECONDS)
        self.serve(search.SERVICE, search.SearchServicer(self.database, corpus, indexing))
        self.add_sampler(indexer.measure_lag)

    def poll_queue(self, queue: sa.Table, handle: BatchHandler, *, seconds: float) -> QueuePoller:
        """Keeps an index up to date from a queue table, whose `tenant_id` the worker role must be able to read."""
        poller = QueuePoller(self.database, queue, handle, seconds=seconds)
        self.resources.push_async_callback(poller.close)
        # A paused service indexes too, because a command may have started it to read the index.
        self._actors.append(poller.run)
        return poller

    def accept_spend_threshold(self, check_spend: tenants.CheckSpend) -> None:
        """Lets tenants set a daily spend threshold in this service. `check_spend` runs when one changes."""
        self._check_spend = check_spend

    def add_worker(self, kind: str, handle: Handler, *, slots: int, drains: bool = False) -> None:
        """Registers a handler for one kind of work. With `drains`, running handlers get time to finish after SIGTERM.

        Such a handler should watch `stopping`.
        """
        self._work_kinds.add(kind)
        if self._settings.paused:
            return
        worker = Worker(self.database, kind, handle, slots=slots, lease_seconds=self._settings.lease_seconds)
        worker.attach_poller(self._poller)
        self._actors.append(worker.run)
        if drains:
            self._draining.append(worker)

    def run_in_background(self, actor: Actor) -> None:
        """Runs a task on every replica. For work that only one replica should do, use `add_worker`."""
        self._actors.append(actor)

    def add_sampler(self, sampler: Sampler) -> None:
        self._backlog.samplers.append(sampler)

    def _serve_tenant_settings(self) -> None:
        rates = RateLimitRefresher(self.database, self.admission)
        self._actors.append(rates.run)
        rate, expires = self._settings.tenant_calls_per_second, RETENTION in self._work_kinds
        switch_search = indexer.switch if self._has_search else None
        servicer = tenants.TenantSettingsServicer(self.database, rates, rate, expires, switch_search, self._check_spend)
        self.serve(tenants.SERVICE, servicer)

    async def run_until(self, stop: asyncio.Event) -> bool:
        """Serves until `stop` is set. Returns False if a background task died, so that the process exits."""
        settings, service = self._settings, self._service
        actors: list[asyncio.Task[object]] = []
        self._serve_tenant_settings()
        try:
            self._http.start(settings.http_address or Address("127.0.0.1", service.http_port))
            await check_database(service, *self._urls)
            await self._grpc.start(settings.grpc_address or Address("127.0.0.1", service.grpc_port))
            actors = [asyncio.create_task(actor()) for actor in (stop.wait, *self._actors)]
            self._http.ready = True
            log.info("serving")
            ended, _ = await asyncio.wait(actors, return_when=asyncio.FIRST_COMPLETED)
            for actor in ended:
                if error := actor.exception():
                    logs.unexpected(error)
            return stop.is_set()
        finally:
            # The servers stop before the background tasks, because a call in flight may be waiting for a worker.
            self.stopping.set()
            drained = (worker.drain(settings.drain_seconds) for worker in self._draining)
            await asyncio.gather(self._grpc.stop(), self._http.stop(), *drained)
            await cancel_all(actors)
            if actors:
                await self._poller.notify_replicas()


async def cancel_all(actors: Collection[asyncio.Task[object]]) -> None:
    """Cancels tasks repeatedly until all end: a library that is connecting can turn a cancellation into a retry."""
    while [actor for actor in actors if actor.cancel()]:
        await asyncio.wait(actors, timeout=1)
    await asyncio.gather(*actors, return_exceptions=True)


def run(
    service: Service,
    settings_type: type[S],
    wire: Callable[[Host, S], Awaitable[None]],
    *,
    max_request_bytes: int = DEFAULT_MAX_REQUEST_BYTES,
) -> None:
    """Loads the settings, lets `wire` set up the service, and serves until SIGTERM or SIGINT."""
    settings = configuration.load(settings_type)

    async def serve(stop: asyncio.Event) -> bool:
        host = Host(service, settings, max_request_bytes)
        try:
            await wire(host, settings)
            gc_tuning.after_startup()
            return await host.run_until(stop)
        finally:
            # Not `async with`: a resource that holds a task group would wrap an error, and hide its message.
            await host.resources.aclose()

    if not process_setup.run(service.name, settings.log_level, serve):
        raise SystemExit(1)
    log.info("stopped")
