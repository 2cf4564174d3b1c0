"""Measures how long an event takes to reach its consumer, and a webhook to become a review."""

import asyncio
import itertools
import statistics
import time
import uuid
from datetime import UTC

from tests.bench.measurements import Figure, Result
from tests.bench.scenarios.hops.event_delays import Tap
from tests.bench.scenarios.hops.handover import handover_delays
from tests.support.entry_builders import user
from tests.support.second_replica import second_replica
from tests.support.sql import sql
from wakeline.history.v1.service_pb2 import AppendEntriesRequest, CreateSessionRequest, DeleteSessionRequest
from wakeline.type.v1.receipt_pb2 import PUBLICATION_KIND_ASSESSMENT

EVENTS, REVIEWS = 40, 5
# Long enough for a review to end, and its installation's pause between writes, without anyone asking whether it has.
_REVIEW_SECONDS = 4.5
_SUBMITTED = "SELECT create_time FROM github_publisher.publications WHERE task_id = $1 AND kind = $2"


def measure(stage):
    yield Result(
        "work to another replica", Figure("Wakeline", "ms", asyncio.run(handover_delays(stage.database(), EVENTS)))
    )

    # The sandbox stands for GitHub here, so its writes get GitHub's pause.
    platform = stage.platform(WAKELINE_UNPACED_API_URLS="[]")
    tenant, database = stage.tenant(platform).connect(), platform.status().postgres.url
    _review(tenant, database)

    with Tap(stage.servers.rabbitmq_url) as tap:
        for _ in range(EVENTS):
            session_id = uuid.uuid4().hex
            tenant.operator.history.CreateSession(CreateSessionRequest(session_id=session_id))
            tenant.operator.history.DeleteSession(DeleteSessionRequest(session_id=session_id))
            time.sleep(0.1)
        reviews = [_review(tenant, database) for _ in range(REVIEWS)]
        delays = tap.delays(database)

    yield Result("commit to consumer", Figure("Wakeline", "ms", delays.pop("SessionDeleted")))
    by_type = {name: statistics.median(each) for name, each in delays.items()}
    in_reviews = Figure("Wakeline", "ms", list(itertools.chain(*delays.values())))
    yield Result("  during a review", in_reviews, details={"median_ms": by_type})

    yield Result("append to its watcher", Figure("Wakeline", "ms", _watch_delays(tenant)))

    def between(first, last):
        return Figure("Wakeline", "ms", [(moments[last] - moments[first]) * 1000 for moments in reviews])

    yield Result("webhook to review", between("webhook", "review"))
    for first, last in itertools.pairwise(reviews[0]):
        yield Result(f"  {first} to {last}", between(first, last))


def _watch_delays(tenant):
    """Milliseconds from the start of an append until a watcher on another replica has the entry."""
    tenant.operator.history.CreateSession(CreateSessionRequest(session_id="watched"))
    with second_replica(tenant.platform, "session-history") as replica:
        elsewhere = tenant.client(tenant.token("admin", "operator"), addresses={"session-history": replica.grpc})
        changes, delays = elsewhere.watch("watched"), []
        for _ in range(1 + EVENTS):
            time.sleep(0.1)
            began = time.perf_counter()
            tenant.operator.history.AppendEntries(AppendEntriesRequest(session_id="watched", entries=[user("Hello.")]))
            next(change for change in changes if change.entries)
            delays.append((time.perf_counter() - began) * 1000)
    return delays[1:]


def _review(tenant, database):
    pull = tenant.open()
    time.sleep(_REVIEW_SECONDS)
    task = tenant.completed(pull)
    execution = tenant.execution(task)
    tenant.run(task)
    ((submitted,),) = sql(database, _SUBMITTED, task.task_id, PUBLICATION_KIND_ASSESSMENT)
    writes = [each for each in tenant.sandbox.requests(pull=pull) if each.method != "GET"]
    (review,) = [each for each in writes if each.path.endswith("/reviews")]
    time.sleep(max(0, writes[-1].time + 1 - time.time()))
    return {
        "webhook": _seconds(tenant.delivery(pull).receive_time),
        "task": _seconds(task.create_time),
        "launch": _seconds(execution.create_time),
        "start": _seconds(execution.start_time),
        "submission": submitted.timestamp(),
        "review": review.time,
        "conclusion": writes[-1].time,
    }


def _seconds(timestamp):
    return timestamp.ToDatetime(UTC).timestamp()
