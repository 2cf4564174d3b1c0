"""Gathers the clients' logs, and the final state of the platform and of GitHub, as plain data for the checks."""

import asyncio
import json
import time
from collections import defaultdict
from dataclasses import asdict, dataclass

import asyncpg
from google.protobuf import descriptor_pool, message_factory

import wakeline
import wakeline.history.v1.events_pb2
import wakeline.publisher.v1.events_pb2
import wakeline.runtime.v1.events_pb2
import wakeline.trajectory.v1.events_pb2
from tests.chaos.checker import offline_subscriber, read_tables
from tests.chaos.client_log import plain
from wakeline.history.v1 import service_pb2 as history
from wakeline.publisher.v1 import admin_pb2 as admin
from wakeline.publisher.v1 import service_pb2 as publisher
from wakeline.runtime.v1 import service_pb2 as runtime
from wakeline.trajectory.v1 import service_pb2 as trajectory
from wakeline_sandbox.client import PullRequest

_AT_ONCE = 8


@dataclass
class Evidence:
    # The clients' logs, by what each line tells.
    told: dict
    # From the API: by kind and then id, the rows of every tenant. Each has the `tenant` that listed it.
    rows: dict
    usage: dict
    # From the sandbox.
    pulls: list
    deleted_comments: list
    bills: list
    # From the tables and the broker.
    backlog: dict
    events: list
    subscribed: list
    visible: list
    # From the replicas' logs, and from whoever started them.
    replicas: dict


async def gather(cluster, tenants, clients_folder, settle_seconds, misbehaved):
    told = defaultdict(list)
    for line in _json_lines(sorted(clients_folder.glob("*.jsonl"))):
        told[line["what"]].append(line)
    backlog, events = await _once_quiet(cluster.database_url, told, settle_seconds)

    rows, usage, visible = defaultdict(dict), {}, []
    for tenant in tenants:
        token = cluster.token(tenant, f"{tenant}-operator", "operator")
        async with wakeline.AsyncClient(home=cluster.home.root, token=token) as client:
            for kind, listed in (await _read_tenant(client, told)).items():
                for row_id, row in listed.items():
                    # If two tenants list one row, the one that it does not belong to must not be hidden.
                    rows[kind][f"{row_id} in {tenant}" if row_id in rows[kind] else row_id] = row | {"tenant": tenant}
            usage[tenant] = plain(await client.trajectory.SummarizeUsage(trajectory.SummarizeUsageRequest()))["total"]
        for roles in cluster.roles.values():
            seen = await read_tables.tenants_visible(roles.server, tenant)
            visible += [{"tenant": tenant, "table": table, "seen": each} for table, each in seen.items()]

    return Evidence(
        told=told,
        rows=rows,
        usage=usage,
        **await asyncio.to_thread(_read_sandbox, cluster.sandbox_client, told),
        backlog=backlog,
        events=events,
        subscribed=await offline_subscriber.received(cluster.broker_url),
        visible=visible,
        replicas={"misbehaved": misbehaved, "log": list(_json_lines(each.log for each in cluster.replicas))},
    )


async def _once_quiet(database_url, told, seconds):
    deadline = time.monotonic() + seconds
    connection = await asyncpg.connect(database_url)
    try:
        while True:
            async with connection.transaction(isolation="repeatable_read"):
                backlog = await read_tables.backlog(connection, [line["delivery_id"] for line in told["webhook"]])
                if not any(backlog.values()) or time.monotonic() > deadline:
                    return backlog, [_event(row) for row in await read_tables.events(connection)]
            await asyncio.sleep(0.5)
    finally:
        await connection.close()


async def _read_tenant(client, told):
    sessions = await _listed(client.history.ListSessions, history.ListSessionsRequest(), "sessions")
    runs = await _listed(client.trajectory.ListRuns, trajectory.ListRunsRequest(), "runs")
    executions = await _listed(client.runtime.ListExecutions, runtime.ListExecutionsRequest(), "executions")
    tasks = await _listed(client.publisher.ListTasks, publisher.ListTasksRequest(), "tasks")
    deliveries = await _listed(client.github_admin.ListDeliveries, admin.ListDeliveriesRequest(), "deliveries")
    publications = await _listed(client.github_admin.ListPublications, admin.ListPublicationsRequest(), "publications")
    followed = {line["execution_id"] for line in told["heard"]}
    turns = asyncio.Semaphore(_AT_ONCE)

    async def add_entries(session):
        request = history.ListEntriesRequest(session_id=session["session_id"])
        session["entries"] = await _listed(client.history.ListEntries, request, "entries")

    async def add_steps(run):
        request = trajectory.ListStepsRequest(run_id=run["run_id"])
        run["steps"] = await _listed(client.trajectory.ListSteps, request, "steps")
        if run["task_id"]:
            run |= plain((await client.trajectory.GetRun(trajectory.GetRunRequest(run_id=run["run_id"]))).run)

    async def add_events(execution):
        execution["events"] = []
        if execution["execution_id"] in followed and int(execution["last_sequence"]):
            request = runtime.SubscribeEventsRequest(execution_id=execution["execution_id"])
            async for response in client.runtime.SubscribeEvents(request):
                execution["events"].append(plain(response.event))
                if response.event.sequence >= int(execution["last_sequence"]):
                    break

    async def in_turn(add, row):
        async with turns:
            await add(row)

    details = ((add_entries, sessions), (add_steps, runs), (add_events, executions))
    await asyncio.gather(*(in_turn(add, row) for add, listed in details for row in listed))
    return {
        "sessions": {row["session_id"]: row for row in sessions},
        "runs": {row["run_id"]: row for row in runs},
        "executions": {row["execution_id"]: row for row in executions},
        "tasks": {row["task_id"]: row for row in tasks},
        "deliveries": {row["delivery_id"]: row for row in deliveries},
        "publications": {row["receipt"]["publication_id"]: row for row in publications},
    }


async def _listed(method, request, field):
    rows, request.page_size = [], 500
    while True:
        page = await method(request)
        rows += map(plain, getattr(page, field))
        if not page.next_page_token:
            return rows
        request.page_token = page.next_page_token


def _read_sandbox(sandbox, told):
    latest = {line["pull"]["html_url"]: line["pull"] for line in told["pushed"]}
    requests = sandbox.requests()
    assert requests[0].sequence == 1, "The sandbox has forgotten the start of the run. Deal fewer faults."
    return {
        "pulls": [pull | asdict(sandbox.published(PullRequest(**pull))) for pull in latest.values()],
        "deleted_comments": [
            each.path for each in requests if each.method == "DELETE" and each.path.split("/")[-2] == "comments"
        ],
        "bills": [asdict(each.bill) for each in sandbox.model_exchanges() if each.bill],
    }


def _event(row):
    kind = message_factory.GetMessageClass(descriptor_pool.Default().FindMessageTypeByName(row["type"]))
    return {"event_id": row["event_id"], "type": row["type"], **plain(kind.FromString(row["payload"]))}


def _json_lines(paths):
    for path in paths:
        yield from (json.loads(line) for line in path.read_text().splitlines() if line.startswith("{"))
