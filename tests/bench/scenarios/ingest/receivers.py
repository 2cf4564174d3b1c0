"""Wakeline and Phoenix, each behind OTLP over HTTP."""

import asyncio
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import asyncpg

from tests.bench.platform_and_peers import HERE, environment
from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.trajectory.v1.service_pb2 import SummarizeUsageRequest
from wakeline_cli.host.health_checks import check_http, probe
from wakeline_cli.host.ports import LOOPBACK, PortClaims

SENDERS = 4
_SECONDS = 120


class Wakeline:
    def __init__(self, stage):
        platform = stage.platform()
        status, self._tenant = platform.status(), stage.tenant(platform)
        self._port, self._database = urlsplit(status.services["trajectory"].http).port, status.postgres.url
        self._headers = {"authorization": f"Bearer {self._tenant.token('collector', 'operator')}"}
        self._traces = self._model_calls = 0

    def spans_a_second(self, exports):
        rate = asyncio.run(_rate(exports, self._port, self._headers, self._database, "trajectory.steps"))
        # What is left of relaying the runs' events must not fall into the peer's turn.
        eventually(lambda: not sql(self._database, "SELECT FROM trajectory.outbox LIMIT 1"))
        self._traces += exports.traces
        self._model_calls += exports.model_calls
        total = self._tenant.operator.trajectory.SummarizeUsage(SummarizeUsageRequest()).total
        assert (total.runs, total.model_calls) == (self._traces, self._model_calls), total
        return rate


class Phoenix:
    """A Phoenix server. It is suspended while others are measured, because it uses CPU to poll its queues."""

    def __init__(self, stage):
        self._port, self._database = stage.enter_context(PortClaims()).claim(), stage.database()
        variables = {
            "PHOENIX_HOST": LOOPBACK,
            "PHOENIX_PORT": str(self._port),
            "PHOENIX_SQL_DATABASE_URL": self._database,
            "PHOENIX_WORKING_DIR": str(stage.folder / "phoenix"),
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        }
        command = [environment("phoenix") / "bin" / "python", HERE / "programs" / "phoenix_server.py", "serve"]
        log = stage.folder / "phoenix.log"
        with log.open("w") as output:
            self._process = stage.enter_context(
                subprocess.Popen(command, env=stage.clean_variables() | variables, stdout=output, stderr=output)
            )
        stage.callback(self._process.kill)
        serves = probe(check_http, self._port, "/healthz")
        eventually(lambda: self._process.poll() is not None or asyncio.run(serves()), _SECONDS)
        assert self._process.poll() is None, log.read_text()
        self._process.send_signal(signal.SIGSTOP)

    def spans_a_second(self, exports):
        self._process.send_signal(signal.SIGCONT)
        rate = asyncio.run(_rate(exports, self._port, {}, self._database, "spans"))
        self._process.send_signal(signal.SIGSTOP)
        return rate


async def _rate(exports, port, headers, database, table):
    """Measures the ingest rate, from the first byte sent until another database connection sees every span."""
    connection, count = await asyncpg.connect(database), f"SELECT count(*) FROM {table}"
    try:
        # As autovacuum would have on a server that has run for a while. Phoenix's plans for empty tables are slow.
        await connection.execute("ANALYZE")
        wanted = await connection.fetchval(count) + exports.spans
        began = time.perf_counter()
        with ThreadPoolExecutor(SENDERS) as senders:
            list(senders.map(lambda first: _send(exports.bodies[first::SENDERS], port, headers), range(SENDERS)))
        async with asyncio.timeout(_SECONDS):
            while await connection.fetchval(count) != wanted:  # noqa: ASYNC110
                await asyncio.sleep(0.025)
        return exports.spans / (time.perf_counter() - began)
    finally:
        await connection.close()


def _send(bodies, port, headers):
    with closing(HTTPConnection(LOOPBACK, port, timeout=_SECONDS)) as connection:
        for body in bodies:
            connection.request("POST", "/v1/traces", body, {"content-type": "application/x-protobuf", **headers})
            answer = connection.getresponse()
            # An answer with a body reports spans that were refused.
            assert (answer.status, answer.read()) == (200, b"")
