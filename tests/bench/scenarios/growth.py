"""Times the same calls on two platforms, while one grows to 10 and then 100 times the other's data."""

import random
import statistics
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

import psutil

from tests.bench.measurements import Figure, Result, alternate
from tests.bench.platform_and_peers import wait_until_indexed
from tests.support.entry_builders import History, user
from tests.trajectory.run_builders import at, call, step
from wakeline.history.v1.service_pb2 import ListEntriesRequest, ListSessionsRequest
from wakeline.trajectory.v1.service_pb2 import GetRunRequest, ListRunsRequest, RecordRunsRequest, SummarizeUsageRequest
from wakeline_chassis.services import SESSION_HISTORY, TRAJECTORY

SESSIONS, ENTRIES, RUNS = 50, 500, 100
ROUNDS, CALLS = 5, 10
PAGE = 20
LONG = "long"
# Only the oldest page has what is rare, so a filter that walks from the newest reads everything.
COMMON, RARE = {"app": "support"}, {"team": "billing"}
TEXT = random.Random(0).randbytes(512).hex()


def measure(stage):
    small = Holding(stage, stage.platform())
    large = Holding(stage, stage.platform(WAKELINE_RABBITMQ_URL=stage.servers.spare_rabbitmq_url))
    for holding in (small, large):
        holding.grow(SESSIONS, ENTRIES, RUNS)
        # So that connections keep the plans that they made for tiny tables. Nothing here runs ANALYZE.
        for work in holding.calls().values():
            milliseconds(work)
    for times in (10, 100):
        large.grow(*(times * count for count in small.counts()))
        # The row compares sizes. A backlog of indexing would slow the calls of both platforms while it lasts.
        wait_until_indexed(large.platform.status().postgres.url)
        details = {
            name: dict(zip(("sessions", "entries", "runs"), holding.counts(), strict=True))
            for name, holding in (("small", small), ("large", large))
        }
        for (name, on_large), on_small in zip(large.calls().items(), small.calls().values(), strict=True):
            grown, before = alternate(ROUNDS, partial(milliseconds, on_large), partial(milliseconds, on_small))
            figures = Figure(f"{times} times the data", "ms", grown), Figure("small", "ms", before)
            yield Result(f"growth-{times} {name}", *figures, at_most=1.2 if name == "append" else 1.5, details=details)
        for service in (SESSION_HISTORY, TRAJECTORY):
            grown = Figure(f"{times} times the data", "MiB", [large.mebibytes(service)])
            before = Figure("small", "MiB", [small.mebibytes(service)])
            yield Result(f"growth-{times} {service.name} memory", grown, before, at_most=1.2, details=details)
    for holding in (small, large):
        holding.check_stored()


def milliseconds(work):
    times = []
    for _ in range(CALLS):
        started = time.perf_counter()
        work()
        times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)


class Holding:
    """One member's sessions and runs, and one long session among them. All are written through the API."""

    def __init__(self, stage, platform):
        self.platform = platform
        self.tenant = stage.tenant(platform)
        self.member = self.tenant.member()
        # Only the newcomer's runs begin now, and they are always few.
        self.first_day = datetime.now(UTC).date().isoformat()
        self.newcomer = self.tenant.member("newcomer")
        self.newcomer.trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": f"new-{n}"} for n in range(PAGE)]))
        self.history = History(self.member)
        self.history.create(LONG, labels=COMMON)
        self.sessions, self.entries, self.runs = 1, 0, 0
        self.middle = None

    def counts(self):
        return self.sessions, self.entries, self.runs

    def grow(self, sessions, entries, runs):
        def create(number):
            self.history.create(f"session-{number}", labels=COMMON | (RARE if number <= PAGE else {}))

        def lengthen():
            for first in range(self.entries, entries, ENTRIES):
                self.history.append(*(user(TEXT) for _ in range(min(ENTRIES, entries - first))), to=LONG)

        def record():
            for first in range(self.runs, runs, RUNS):
                batch = map(_run, range(first, min(first + RUNS, runs)))
                self.member.trajectory.RecordRuns(RecordRunsRequest(runs=batch))

        with ThreadPoolExecutor(6) as threads:
            others = [threads.submit(lengthen), threads.submit(record)]
            list(threads.map(create, range(self.sessions, sessions)))
            for each in others:
                each.result()
        self.sessions, self.entries, self.runs = sessions, entries, runs
        (self.middle,) = self.history.entries(LONG, start_position=entries // 2, limit=1)

    def calls(self):
        """Returns the calls to time. Those that add data come last."""
        member, operator = self.member, self.tenant.operator
        return {
            "get": lambda: self.history.get(f"session-{PAGE}"),
            "page": self._page,
            "list": partial(_sessions, operator),
            "list own": partial(_sessions, member),
            "list common label": partial(_sessions, operator, labels=COMMON),
            "list rare label": partial(_sessions, operator, labels=RARE),
            "list own two labels": partial(_sessions, member, labels=COMMON | RARE),
            "get run": lambda: member.trajectory.GetRun(GetRunRequest(run_id=f"run-{self.runs // 2}")),
            "runs": partial(_runs, operator),
            "runs own": partial(_runs, member),
            "runs common label": partial(_runs, operator, labels=COMMON),
            "runs rare label": partial(_runs, operator, labels=RARE),
            "runs own two labels": partial(_runs, member, labels=COMMON | RARE),
            "runs agent": partial(_runs, operator, agent_id="rare"),
            "runs own session": partial(_runs, member, session_id="session-0"),
            "runs outcome": partial(_runs, operator, termination="TERMINATION_STOPPED"),
            "runs time": partial(_runs, operator, end_time=at(PAGE)),
            "usage own": partial(_usage, self.newcomer),
            "usage today": partial(_usage, operator, first_day=self.first_day),
            "append": self._append,
            "fork": self._fork,
        }

    def mebibytes(self, service):
        return psutil.Process(self.platform.status().services[service.name].pid).memory_info().rss / 2**20

    def check_stored(self):
        assert self.history.get(LONG).head_position == self.entries
        assert len(self.history.listed(page_size=1000)) == self.sessions
        assert self.member.trajectory.GetRun(GetRunRequest(run_id=f"run-{self.runs - 1}")).run.step_count == 1
        assert self.member.trajectory.SummarizeUsage(SummarizeUsageRequest()).total.runs == self.runs

    def _page(self):
        request = ListEntriesRequest(session_id=LONG, start_position=self.middle.position, page_size=100)
        assert len(self.member.history.ListEntries(request).entries) == 100

    def _append(self):
        self.history.append(user(TEXT), to=LONG)
        self.entries += 1

    def _fork(self):
        self.history.fork(uuid.uuid4().hex, LONG, checkpoint_id=self.middle.checkpoint_id)
        self.sessions += 1


def _run(number):
    is_rare = number < PAGE
    return {
        "run_id": f"run-{number}",
        "agent_id": "rare" if is_rare else "common",
        "model": "gpt-4o",
        "session_id": f"session-{number // PAGE}",
        "labels": COMMON | (RARE if is_rare else {}),
        "start_time": at(number),
        "termination": "TERMINATION_STOPPED" if is_rare else "TERMINATION_COMPLETED",
        "steps": [step("prompt", TEXT, number)],
        "calls": [call("answer", input=300, output=50)],
    }


def _sessions(client, **filters):
    assert len(client.history.ListSessions(ListSessionsRequest(page_size=PAGE, **filters)).sessions) == PAGE


def _usage(client, **filters):
    assert client.summarize_usage("agent", **filters).total.runs == PAGE


def _runs(client, **filters):
    assert len(client.trajectory.ListRuns(ListRunsRequest(page_size=PAGE, **filters)).runs) == PAGE
