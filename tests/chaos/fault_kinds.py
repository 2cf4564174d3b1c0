"""The kinds of fault. Each returns how many things it affected, which is 0 if no request reached it."""

import asyncio
import signal
import time
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from functools import partial

from tests.chaos import tcp_proxies
from tests.chaos.settings import LONGEST_LAG_SECONDS, LONGEST_PAUSE_SECONDS
from tests.support.waiting import soon
from wakeline_chassis.services import GITHUB_PUBLISHER, RUNTIME, SERVICES, SESSION_HISTORY, TRAJECTORY
from wakeline_cli.host.processes import Process
from wakeline_sandbox.client import Effect, Fault, SandboxError

_CREATES = "/(check-runs|reviews|comments|replies)$"
_MODEL = "^/v1/"
_EXIT_SECONDS = 30
_POLL_SECONDS = 0.5


class Faults:
    def __init__(self, cluster, installations, timeout):
        self.longest_pause = self.longest_lag = 0.0
        # Replicas that ended when nobody told them to, or did not when they were told.
        self.misbehaved = []
        self._cluster = cluster
        self._sandbox = cluster.sandbox_client
        self._installations = installations
        self._timeout = timeout
        # Faults overlap, but not on one target: each could take the other's strike for its own.
        self._busy = defaultdict(asyncio.Lock)
        self._spared_until = defaultdict(float)
        self._github_log = _Log(self._sandbox.requests)
        self._model_log = _Log(self._sandbox.model_exchanges)

    def kinds(self):
        """Maps each kind of fault to its weight and to a function that injects it, given a random generator."""
        consumers, senders = (TRAJECTORY, GITHUB_PUBLISHER, RUNTIME), (SESSION_HISTORY, GITHUB_PUBLISHER, RUNTIME)
        ack = partial(self._lose, self._each(self._cluster.broker_links, consumers), lambda: tcp_proxies.broker_ack)
        confirm = partial(
            self._lose, self._each(self._cluster.broker_links, senders), lambda: tcp_proxies.broker_confirm
        )
        commit = partial(self._lose, self._each(self._cluster.postgres_links, SERVICES.values()), tcp_proxies.Commit)
        grpc = partial(self._lose, [each.grpc_link for each in self._cluster.replicas], lambda: tcp_proxies.grpc_answer)
        endpoints = self._each(self._cluster.http_links, (GITHUB_PUBLISHER, TRAJECTORY))
        limited = {"status": 429, "headers": {"retry-after": "1"}}
        return {
            "service killed": (5, partial(self._restart_any, signal.SIGKILL)),
            "service terminated": (3, partial(self._restart_any, signal.SIGTERM)),
            "service paused": (4, self._pause_any),
            "publishers killed in mid-write": (2, self._kill_in_mid_write),
            "runtimes killed or paused in mid-call": (2, self._disturb_in_mid_call),
            "PostgreSQL restarted": (1, partial(self._restart_server, "postgres", signal.SIGINT)),
            "PostgreSQL crashed": (1, partial(self._restart_server, "postgres", signal.SIGQUIT)),
            "RabbitMQ restarted": (1, partial(self._restart_server, "rabbitmq", signal.SIGTERM)),
            "RabbitMQ killed": (1, partial(self._restart_server, "rabbitmq", signal.SIGKILL)),
            "answer to COMMIT lost": (6, commit),
            "gRPC answer lost": (3, grpc),
            "HTTP answer lost": (2, partial(self._lose, endpoints, lambda: tcp_proxies.http_answer)),
            "consumer's ack lost": (3, ack),
            "broker's confirm lost": (3, confirm),
            "confirm of a task's request lost": (1, self._lose_a_tasks_confirm),
            "GitHub refuses": (2, partial(self._github, "*", "^/(repos|graphql)", Effect.REFUSE, times=3)),
            "GitHub limits the rate": (1, partial(self._github, "POST", _CREATES, Effect.REFUSE, **limited)),
            "GitHub stores, fails and lags": (2, partial(self._github_lags, Effect.STORE_THEN_FAIL)),
            "GitHub stores, hangs up and lags": (2, partial(self._github_lags, Effect.STORE_THEN_DROP)),
            "GitHub stores after the timeout": (2, self._store_late),
            "model refuses": (2, self._model_refuses),
            "model's stream breaks": (2, partial(self._model, Effect.BREAK_STREAM)),
            "model hangs up": (1, partial(self._model, Effect.STORE_THEN_DROP)),
        }

    async def end(self):
        await asyncio.to_thread(self._sandbox.clear_faults)
        for replica in self._cluster.replicas:
            await self._revive(replica)

    @staticmethod
    def _each(by_service, services):
        return [by_service[service] for service in services]

    async def _restart_any(self, signum, rng):
        return await self._restart(rng.choice(self._cluster.replicas), signum, rng.uniform(0, 2))

    async def _restart(self, replica, signum, down_seconds):
        async with self._busy[replica]:
            await self._revive(replica)
            replica.process.send(signum)
            try:
                await soon(lambda: not replica.process.alive, _EXIT_SECONDS)
            except AssertionError:
                self.misbehaved.append(f"{replica.name} outlasted {signum.name} by {_EXIT_SECONDS} seconds")
                replica.process.send(signal.SIGKILL)
                await soon(lambda: not replica.process.alive)
            await asyncio.sleep(down_seconds)
            await replica.start()
        return 1

    async def _revive(self, replica):
        if not replica.process.alive:
            self.misbehaved.append(f"{replica.name} ended by itself")
            await replica.start()

    async def _pause_any(self, rng):
        return await self._pause(rng.choice(self._cluster.replicas), rng.uniform(2, LONGEST_PAUSE_SECONDS))

    async def _pause(self, replica, seconds):
        async with self._busy[replica]:
            await self._revive(replica)
            began = time.monotonic()
            replica.process.send(signal.SIGSTOP)
            try:
                await asyncio.sleep(seconds)
            finally:
                replica.process.send(signal.SIGCONT)
            self.longest_pause = max(self.longest_pause, time.monotonic() - began)
            # Two pauses in a row would be one that is past the bound.
            await asyncio.sleep(1)
        return 1

    async def _restart_server(self, name, signum, _):
        servers = self._cluster.servers

        def restart():
            process = Process.of(servers.pid(name))
            process.send(signum)
            with getattr(servers, f"{name}_stopped")():
                return int(not process.alive)

        async with self._busy[name]:
            # It stays up for as long as it was down. A platform whose server is always down shows nothing.
            await asyncio.sleep(max(self._spared_until[name] - time.monotonic(), 0))
            began = time.monotonic()
            hits = await asyncio.to_thread(restart)
            self._spared_until[name] = 2 * time.monotonic() - began
            return hits

    async def _lose(self, candidates, new_matcher, rng):
        link, times = rng.choice(candidates), rng.randint(1, 5)
        async with self._busy[link]:
            return await link.lose(new_matcher, times, self._timeout)

    async def _lose_a_tasks_confirm(self, rng):
        """Drops the broker's confirm of a task's request, the one event whose repeat could start a second agent."""
        matcher = tcp_proxies.TaskConfirm()
        return await self._lose([self._cluster.broker_links[GITHUB_PUBLISHER]], lambda: matcher, rng)

    async def _github(self, method, path, effect, rng, **details):
        async with self._armed_on_github(method, path, effect, rng, **details) as struck:
            await self._until(struck, details.get("times", 1))
        return await struck()

    async def _github_lags(self, effect, rng):
        lag = rng.uniform(0, LONGEST_LAG_SECONDS)
        if hits := await self._github("POST", _CREATES, effect, rng, hide_for=lag):
            self.longest_lag = max(self.longest_lag, lag)
        return hits

    async def _store_late(self, rng):
        async with self._holding(), self._armed_on_github("POST", _CREATES, Effect.HOLD, rng):
            if not await self._is_held():
                return 0
            began = time.monotonic()
            await asyncio.sleep(LONGEST_LAG_SECONDS)
        self.longest_lag = max(self.longest_lag, time.monotonic() - began)
        return 1

    async def _kill_in_mid_write(self, rng):
        """Kills both publishers during a write to GitHub, because the test cannot tell which one is writing."""
        async with self._holding(), self._armed_on_github("POST", _CREATES, Effect.STORE_THEN_HOLD, rng):
            if not await self._is_held():
                return 0
            publishers = self._cluster.replicas_of(GITHUB_PUBLISHER)
            return sum(await asyncio.gather(*(self._restart(each, signal.SIGKILL, 0) for each in publishers)))

    async def _disturb_in_mid_call(self, rng):
        runtimes = rng.sample(self._cluster.replicas_of(RUNTIME), 2)
        async with self._holding(), self._busy[_MODEL]:
            await asyncio.to_thread(self._sandbox.inject, Fault("POST", _MODEL, Effect.STORE_THEN_HOLD))
            if not await self._is_held():
                return 0
            both = self._restart(runtimes[0], signal.SIGKILL, 0), self._pause(runtimes[1], LONGEST_PAUSE_SECONDS)
            return sum(await asyncio.gather(*both))

    async def _model_refuses(self, rng):
        return await self._model(Effect.REFUSE, rng, status=rng.choice([429, 500, 503]), times=2)

    async def _model(self, effect, rng, **details):
        async with self._busy[_MODEL]:
            struck = await self._model_log.from_now(lambda exchange: exchange.fault is effect)
            fault = Fault("POST", _MODEL, effect, skip=rng.randrange(3), **details)
            await asyncio.to_thread(self._sandbox.inject, fault)
            await self._until(struck, fault.times)
            return await struck()

    @asynccontextmanager
    async def _armed_on_github(self, method, path, effect, rng, **details):
        """Injects a GitHub fault once for each installation, because faults can be cleared only by installation."""
        async with self._busy["github"]:
            struck = await self._github_log.from_now(lambda exchange: exchange.fault is effect)
            for installation in self._installations:
                fault = Fault(method, path, effect, skip=rng.randrange(2), installation_id=installation, **details)
                await asyncio.to_thread(self._sandbox.inject, fault)
            try:
                yield struck
            finally:
                for installation in self._installations:
                    await asyncio.to_thread(self._sandbox.clear_faults, installation_id=installation)

    @asynccontextmanager
    async def _holding(self):
        async with self._busy["held requests"]:
            try:
                yield
            finally:
                await asyncio.to_thread(self._sandbox.release)

    async def _is_held(self):
        with suppress(SandboxError):
            await asyncio.to_thread(self._sandbox.wait_until_held, timeout=self._timeout)
            return True
        return False

    async def _until(self, struck, times):
        deadline = time.monotonic() + self._timeout
        while await struck() < times and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)


class _Log:
    """The exchanges that suffered a fault, from one of the sandbox's logs."""

    def __init__(self, read):
        self._read = read
        self._last = 0
        self._struck = []
        self._reading = asyncio.Lock()

    async def from_now(self, matches):
        start = len(await self._current())

        async def count():
            return sum(map(matches, (await self._current())[start:]))

        return count

    async def _current(self):
        async with self._reading:
            for exchange in await asyncio.to_thread(self._read, self._last):
                self._last = exchange.sequence
                self._struck += [exchange] * bool(exchange.fault)
        return self._struck
