"""Runs the mixed load: in each tenant, several clients that each repeat one kind of work."""

import asyncio
from contextlib import AsyncExitStack

import grpc
import httpx

import wakeline
from tests.chaos.load import agent_user, cross_tenant_reader, pull_request_author, run_recorder, session_writer
from tests.chaos.load.retrying_client import CALL_SECONDS, RetryingClient
from tests.chaos.settings import TENANTS
from wakeline_chassis.services import TRAJECTORY

_JOBS = (
    ("author", "pulls", pull_request_author.propose_a_change),
    ("author", "writes", session_writer.write_a_conversation),
    ("colleague", "talks", agent_user.talk_to_an_agent),
    ("colleague", "reports", run_recorder.report_a_run),
    ("operator", "looks", cross_tenant_reader.look_around),
)
# A link balances connections, not requests.
_A_CONNECTION_EACH = httpx.Limits(max_keepalive_connections=0)
_OTLP_OPTIONS = (
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.enable_http_proxy", 0),
)


class MixedLoad(AsyncExitStack):
    def __init__(self, cluster, seed, folder):
        super().__init__()
        self.cluster, self.seed, self.folder = cluster, seed, folder
        self.ending = asyncio.Event()
        self.installations = {}
        # The tenant, kind and id of what has been made, for the neighbours to ask for.
        self.rows = []
        self._working = {}

    async def start(self):
        nobody = self.cluster.token(None, "nobody", None)
        self.client = await self.enter_async_context(wakeline.AsyncClient(home=self.cluster.home.root, token=nobody))
        self.http = await self.enter_async_context(
            httpx.AsyncClient(timeout=CALL_SECONDS, trust_env=False, limits=_A_CONNECTION_EACH)
        )
        self.otlp_channel = await self.enter_async_context(
            grpc.aio.insecure_channel(self.cluster.grpc(TRAJECTORY), _OTLP_OPTIONS)
        )
        self.push_async_callback(self._interrupt)
        for tenant in TENANTS:
            operator = RetryingClient(self, tenant, "operator", "connects", "operator")
            self.installations[tenant] = await pull_request_author.connect(operator, f"{tenant}-author")
        for tenant in TENANTS:
            for user, job, do in _JOBS:
                person = RetryingClient(self, tenant, user, job, "operator" if user == "operator" else "member")
                self._working[person] = asyncio.create_task(self._keep_doing(person, do))

    async def finish(self, seconds):
        """Lets each finish what it has begun."""
        self.ending.set()
        await asyncio.wait(self._working.values(), timeout=seconds)
        for person, task in self._working.items():
            if task.done():
                task.result()
            person.note("left", name=person.name, finished=task.done())
        await self._interrupt()

    async def _keep_doing(self, person, do):
        while not self.ending.is_set():
            try:
                person.rounds += 1
                await do(person)
            except* (wakeline.WakelineError, grpc.RpcError, httpx.HTTPStatusError) as refusals:
                person.note("refused", name=person.name, error=repr(refusals.exceptions))
                await person.think(1)

    async def _interrupt(self):
        for task in self._working.values():
            task.cancel()
        await asyncio.gather(*self._working.values(), return_exceptions=True)
