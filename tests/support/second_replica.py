"""A second process of a service, beside the platform's own."""

import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from tests.support.local_platform import WAKELINE
from tests.support.waiting import eventually
from wakeline_cli.host.ports import LOOPBACK, PortClaims


def wait_until_ready(process, url, errors):
    """`errors` is the file that the process writes them to."""

    def has_answered_or_ended():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/readyz", trust_env=False).is_success
        return process.poll() is not None

    eventually(has_answered_or_ended, timeout=90)
    assert process.poll() is None, errors.read()


@contextmanager
def second_replica(platform, service, **settings):
    """Starts another replica with the same settings and its own ports. Yields its process, with `grpc` and `http`."""
    first = psutil.Process(platform.wait_until_healthy().services[service].pid)
    with PortClaims() as ports, tempfile.NamedTemporaryFile("w") as log, Path(log.name).open() as errors:
        grpc, http = (f"{LOOPBACK}:{ports.claim()}" for _ in range(2))
        env = {**first.environ(), "WAKELINE_GRPC_ADDRESS": grpc, "WAKELINE_HTTP_ADDRESS": http, **settings}
        with subprocess.Popen([WAKELINE, "serve", service], env=env, stdout=log, stderr=log) as replica:
            try:
                replica.grpc, replica.http = grpc, f"http://{http}"
                wait_until_ready(replica, replica.http, errors)
                yield replica
            finally:
                replica.kill()
