"""The entry point of the trajectory service, which registers its endpoints, event handlers and workers."""

import functools
from datetime import timedelta

from genai_prices.data_snapshot import get_snapshot
from starlette.routing import Route

from wakeline_chassis import toml_file
from wakeline_chassis.database.group_commit import GroupCommit
from wakeline_chassis.erasure.hooks import ErasureHooks
from wakeline_chassis.prices import PriceList
from wakeline_chassis.search.indexer import erasing_too
from wakeline_chassis.service_host import Host, run
from wakeline_chassis.services import TRAJECTORY
from wakeline_chassis.tenants.settings import RETENTION
from wakeline_trajectory.api import event_handlers, feedback_servicer, otlp_endpoints, regression_set_servicer, servicer
from wakeline_trajectory.otlp.http_bodies import MAX_BYTES
from wakeline_trajectory.otlp.traces_and_logs import LOGS, TRACES
from wakeline_trajectory.settings import TrajectorySettings
from wakeline_trajectory.store import changed_runs, purge_queue, tables
from wakeline_trajectory.usecases import refresh_columns, watch_spend
from wakeline_trajectory.usecases.delete_runs import expire, purge
from wakeline_trajectory.usecases.erasure import erase_user
from wakeline_trajectory.usecases.ingest_otlp import ingest
from wakeline_trajectory.usecases.search_steps import StepCorpus

# Larger exports do not share a commit, so that this process can parse one while PostgreSQL stores another.
_MAX_SHARED_BYTES = 2**18


async def wire(host: Host, settings: TrajectorySettings) -> None:
    prices = toml_file.load(settings.prices_file, PriceList) if settings.prices_file else PriceList(prices=())
    abandoned_after = timedelta(seconds=settings.abandoned_after_seconds)
    writes = GroupCommit(host.database, functools.partial(ingest, prices=prices), max_shared_bytes=_MAX_SHARED_BYTES)
    host.resources.push_async_callback(writes.close)
    receiver = otlp_endpoints.Receiver(writes)
    columns = refresh_columns.ColumnRefresher(host.database, watch_spend.SpendWatcher(prices))
    host.poll_queue(tables.changed_runs, columns.refresh_unless_busy, seconds=refresh_columns.POLL_SECONDS)
    host.accept_spend_threshold(changed_runs.request_spend_check)
    host.add_sampler(watch_spend.count_tenants_over_threshold)

    host.serve(servicer.SERVICE, servicer.TrajectoryServicer(host.database, columns, prices, abandoned_after))
    host.serve(feedback_servicer.SERVICE, feedback_servicer.FeedbackServicer(host.database))
    regression_sets = regression_set_servicer.RegressionSetServicer(host.database, abandoned_after)
    host.serve(regression_set_servicer.SERVICE, regression_sets)
    for signal in (TRACES, LOGS):
        host.serve(signal.service, otlp_endpoints.ExportServicer(signal, receiver), roles=otlp_endpoints.ROLES)
        over_http = otlp_endpoints.HttpEndpoint(signal, receiver, host.verifier, host.admission)
        host.route(Route(signal.path, over_http.post, methods=["POST"]))
    host.consume(event_handlers.handlers(prices), event_handlers.REDACTORS)
    corpus = StepCorpus()
    host.serve_search(corpus)
    host.serve_erasure(ErasureHooks(tables.metadata, erasing_too(corpus, columns.erasing_too(erase_user))))
    host.add_worker(purge_queue.PURGE, purge, slots=2)
    host.add_worker(RETENTION, expire, slots=2)
    # Load the public price list during startup, so that it is among the objects that garbage collection skips.
    get_snapshot()


def main() -> None:
    run(TRAJECTORY, TrajectorySettings, wire, max_request_bytes=MAX_BYTES)
