"""Stores a user's data through every endpoint, and searches the databases and files for it."""

import uuid
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime

import aio_pika
import httpx

from tests.support.launch_executions import Agents
from tests.support.postgres_and_rabbitmq import run_apart
from tests.support.replays import Replays, plant_divergence
from tests.support.sql import sql
from tests.support.tenant import CONNECTION
from tests.support.trace_builders import Trace, logs_request, request
from tests.support.waiting import eventually
from wakeline.history.v1 import service_pb2 as history
from wakeline.publisher.v1 import service_pb2 as publisher
from wakeline.publisher.v1.events_pb2 import TaskRequested
from wakeline.runtime.v1 import service_pb2 as runtime
from wakeline.runtime.v1.events_pb2 import RunEnded, RunRecorded
from wakeline.trajectory.v1 import service_pb2 as trajectory
from wakeline.trajectory.v1.events_pb2 import RetentionHoldsListed
from wakeline_chassis.events import broker
from wakeline_chassis.events.envelope import Envelope
from wakeline_chassis.services import SERVICES
from wakeline_cli.local.home import Home
from wakeline_runtime.workspaces.paths import folder_name
from wakeline_sandbox.sample import sample_change

# From the catalog, so that a table that is added later is searched too.
_TABLES = """
    SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname = ANY($1) AND tablename NOT LIKE '%_version'
"""


def rows(tenant):
    """Every table, with the tenant's rows as text."""
    url = tenant.platform.status().postgres.url
    tables = {name: set() for (name,) in sql(url, _TABLES, [service.schema for service in SERVICES.values()])}
    every = " UNION ALL ".join(f"SELECT '{name}', t::text FROM {name} t WHERE tenant_id = $1" for name in tables)
    for name, row in sql(url, every, tenant.name):
        tables[name].add(row)
    return tables


def folder(tenant):
    return Home(tenant.platform.home).workspaces / folder_name(tenant.name)


def found(tenant, *markers):
    """Returns the tables and files that hold any of the given texts."""
    spellings = [*markers, *(marker.encode().hex() for marker in markers)]
    places = {name: " ".join(held) for name, held in rows(tenant).items()}
    for path in folder(tenant).rglob("*"):
        places[str(path)] = f"{path} {path.read_text() if path.is_file() else ''}"
    return {place for place, text in places.items() if any(spelling in text for spelling in spellings)}


def settled(tenant):
    """Returns the tenant's rows, once no event is in transit and no cleanup is pending."""
    looks = [None]

    def is_quiet():
        looks.append(now := rows(tenant))
        queues = (".outbox", ".purges", "history.work", ".search_queue", ".changed_runs")
        waiting = [name for name in now if name.endswith(queues) and now[name]]
        return not waiting and len(looks) > 3 and now == looks[-2] == looks[-3] and now

    return eventually(is_quiet)


def send(tenant, event, time=None):
    """Delivers an event as if another service had sent it at the given time."""
    envelope = Envelope(tenant.name, uuid.uuid4().hex, event.DESCRIPTOR.full_name, event.SerializeToString())

    async def publish():
        async with await aio_pika.connect(tenant.platform.status().rabbitmq.url) as connection:
            exchange = await broker.declare_exchange(await connection.channel())
            await exchange.publish(envelope.to_amqp("test", time or datetime.now(UTC)), envelope.type)

    run_apart(publish())


def export(tenant, signal, message, token):
    httpx.post(
        f"{tenant.platform.status().services['trajectory'].http}/v1/{signal}",
        content=message.SerializeToString(),
        headers={"authorization": f"Bearer {token}", "content-type": "application/x-protobuf"},
        trust_env=False,
    ).raise_for_status()


def open_pull(tenant, **options):
    """Opens a pull request in a new repository, because pull requests of one commit share their checks."""
    with sample_change() as change:
        return tenant.open(nullcontext(replace(change, repository=f"project-{uuid.uuid4().hex[:8]}")), **options)


def said(entry_id, text):
    return {"entry_id": entry_id, "kind": "ENTRY_KIND_USER", "parts": [{"text": text}]}


def step(text):
    return {"step_id": "only", "kind": "STEP_KIND_PROMPT", "start_time": {"seconds": 1}, "input": {"text": text}}


class Person:
    """A test user whose name is in every id and text that they write, so that leftovers can be searched for."""

    def __init__(self, tenant, kind):
        self.tenant, self.name = tenant, f"{kind}{uuid.uuid4().hex[:8]}"
        self.client = tenant.member(self.name)
        self.account = tenant.sandbox.account(f"{self.name}-on-github")
        self.generated = []

    def plant(self):
        tenant = self.tenant
        tenant.sandbox.set_permission(tenant.installation_id, self.account.login, "write")
        tenant.link(self.account, self.name)
        self.pull = open_pull(tenant, author=self.account)
        self._sessions()
        self._runs()
        self._regression_set()
        self._executions()
        self._replay()
        self._parked_events()
        run = tenant.run(task := tenant.completed(self.pull))
        tenant.give_thumb(task, "+1", self.account.login)
        eventually(lambda: list(self.client.list_feedback(run.run_id, name="accepted")))
        self.generated += [run.run_id, run.session_id, run.execution_id]
        self.client.publisher.AttachReplay(publisher.AttachReplayRequest(run_id=self.name, source_run_id=run.run_id))
        return self

    def request_review(self):
        asked = publisher.RequestReviewRequest(
            request_id=self.name, connection_id=CONNECTION, repository=self.pull.repository, number=self.pull.number
        )
        return self.client.publisher.RequestReview(asked).tasks[0]

    def reads(self):
        """Returns everything that this user can read through the API."""
        client = self.client
        runs = client.trajectory.ListRuns(trajectory.ListRunsRequest()).runs
        return [
            *((session, list(client.entries(session.session_id))) for session in client.sessions()),
            *((run, client.trajectory.ListSteps(trajectory.ListStepsRequest(run_id=run.run_id))) for run in runs),
            *client.runtime.ListExecutions(runtime.ListExecutionsRequest()).executions,
            *client.publisher.ListTasks(publisher.ListTasksRequest()).tasks,
        ]

    def _sessions(self):
        name, rpc = self.name, self.client.history
        for session_id in (name, f"{name}-source"):
            value = {"key": name, "value": name.encode()}
            shared = [value | {"app": name, "scope": scope} for scope in ("STATE_SCOPE_USER", "STATE_SCOPE_APP")]
            fields = {"name": name, "labels": {name: name}, "alias": session_id, "state": [value]}
            rpc.CreateSession(history.CreateSessionRequest(session_id=session_id, shared_state=shared, **fields))
            entries = [said(name, name) | {"run_id": name}, said("large", name * 30_000)]
            rpc.AppendEntries(history.AppendEntriesRequest(session_id=session_id, entries=entries, state=[value]))
        rpc.RewindSession(history.RewindSessionRequest(session_id=name, request_id=name, position=1))
        # The fork alone keeps the entries of its deleted source.
        rpc.ForkSession(history.ForkSessionRequest(session_id=f"{name}-fork", source_session_id=f"{name}-source"))
        rpc.DeleteSession(history.DeleteSessionRequest(session_id=f"{name}-source"))

    def _runs(self):
        name, rpc, trace = self.name, self.client.trajectory, Trace()
        runs = [{"run_id": each, "labels": {name: name}, "steps": [step(name)]} for each in (name, f"{name}-gone")]
        rpc.RecordRuns(trajectory.RecordRunsRequest(runs=runs))
        for run in runs:
            self.client.add_feedback(run["run_id"], name, name, comment=name)
        rpc.DeleteRun(trajectory.DeleteRunRequest(run_id=f"{name}-gone"))
        spans = request(trace.agent(1), trace.chat(2, 1, input=5, output=7), trace.tool(3, 1, result=name))
        export(self.tenant, "traces", spans, self.tenant.token(name))
        # This one's span never comes.
        logs = logs_request(trace.log(4, "gen_ai.user.message", {"content": name}))
        export(self.tenant, "logs", logs, self.tenant.token(name))
        shared = Trace()
        spans = [
            shared.span(n, 0, {"user.id": f"{name}{end}", "session.id": f"{name}{end}"})
            for n, end in ((1, ""), (2, "-friend"))
        ]
        export(self.tenant, "traces", request(*spans), self.tenant.token("admin", "operator"))
        self.generated += [trace.id, shared.id]

    def _regression_set(self):
        name = self.name
        self.client.create_regression_set(name, description=name)
        self.client.add_to_regression_set(name, name)
        self.tenant.operator.exempt_regression_set(f"{name}/{name}")
        send(self.tenant, RetentionHoldsListed(owner=name, request_time={"seconds": 1}, part_count=1))

    def _executions(self):
        name, rpc = self.name, self.client.runtime
        for execution_id, workspace in ((name, {"path": "notes"}), (f"{name}-private", {"ephemeral": True})):
            base = {"workspace": workspace, "metadata": {name: name}}
            launched = rpc.Launch(
                runtime.LaunchRequest(execution_id=execution_id, profile="reviewer", prompt=name, base=base)
            )
            list(rpc.SubscribeEvents(runtime.SubscribeEventsRequest(execution_id=execution_id, until_idle=True)))
            self.generated += [launched.run_id, launched.session_id]
        for workspace in folder(self.tenant).glob(f"*/{name}*/**/"):
            if workspace.name in ("notes", "workspace"):
                (workspace / "draft.txt").write_text(name)
        # Only an outside agent asks for permission, and the platform has none.
        asked = "INSERT INTO runtime.permissions VALUES ($1, $2, $2, '', 1)"
        sql(self.tenant.platform.status().postgres.url, asked, self.tenant.name, name)

    def _replay(self):
        name = self.name
        (source, *_) = self.client.runtime.GetExecution(
            runtime.GetExecutionRequest(execution_id=name)
        ).execution.run_ids
        Agents(self.client).run(source)
        (run,) = Replays(self.client).replay(source, profile="reviewer", replay_id=name)
        plant_divergence(self.tenant, run, name)
        self.generated += [run.run_id, run.session_id, run.execution_id]

    def _parked_events(self):
        """Builds events that get parked, because each lacks a required field."""
        name = self.name
        send(self.tenant, RunRecorded(run={"owner": name, "steps": [step(name)]}))
        send(self.tenant, TaskRequested(owner=name, prompt=name))
        send(self.tenant, RunEnded(owner=name, execution_id=name))
        send(self.tenant, RetentionHoldsListed(owner=name, holds=[{"session_ids": [name]}]))
        eventually(lambda: sum(place.endswith(".parked_events") for place in found(self.tenant, name)) == 4)
