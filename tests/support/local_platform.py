"""A local platform, driven through the real `wakeline` command."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.postgres_and_rabbitmq import run_apart
from tests.support.waiting import eventually
from wakeline_chassis.identity.local_operator import LOCAL_TENANT, LOCAL_USER
from wakeline_chassis.services import SERVICES
from wakeline_cli.host.processes import Process
from wakeline_cli.local.credentials import Credentials
from wakeline_cli.local.home import Home
from wakeline_cli.local.lifecycle import shut_down
from wakeline_cli.local.status import read_status

WAKELINE = str(Path(sys.executable).with_name("wakeline"))


class Platform:
    """One home, running or not. As a context manager, it leaves no process and no data behind."""

    def __init__(self, home, **variables):
        self.home = home
        self.env = {**os.environ, "WAKELINE_HOME": str(home), **variables}
        self._home = Home(home)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._home.exists():
            shut_down(self._home, purge=True)

    def cli(self, *arguments, env=None, check=False, **options):
        """Runs `wakeline`. `env` adds to the platform's variables, and the rest goes to `subprocess.run`."""
        defaults = {"capture_output": True, "text": True, "timeout": 200}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        command = [WAKELINE, *map(str, arguments)]
        result = subprocess.run(command, env=self.env | (env or {}), **(defaults | options))
        assert not check or result.returncode == 0, result.stderr
        return result

    @contextmanager
    def background(self, *command, env=None):
        """Runs a program with the platform's variables, and kills it if the test leaves it running."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, env=self.env | (env or {}), text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def status(self):
        return read_status(self._home)

    def token(self, *, tenant=LOCAL_TENANT, user=LOCAL_USER, role="operator", **claims):
        """Returns a signed one-hour token, by default the local operator's. A claim that is None is left out."""
        claims = {"tenant": tenant, "sub": user, "role": role, **claims}
        return Credentials(self._home.create()).token(claims, 3600)

    def kill(self, name):
        """Kills a part with SIGKILL, and does not wait for the supervisor to restart it."""
        process = Process.of(eventually(lambda: self.status().parts[name].pid))
        process.send(signal.SIGKILL)
        eventually(lambda: not process.alive)

    def wait_until_healthy(self):
        def healthy():
            status = self.status()
            assert status.healthy, [name for name, part in status.parts.items() if not part.healthy]
            return status

        return eventually(healthy, timeout=90)

    def database_urls(self, service):
        """`service` is a `Service` or its name."""
        service = SERVICES.get(service, service)
        return run_apart(Credentials(self._home).database_roles(self.status().postgres.url, service))

    def log(self, name):
        return self._home.records.log(name).path.read_text(errors="replace")


def error_line(result, exit_code):
    """Checks that a command failed as a command should, and returns its one line of error."""
    assert result.returncode == exit_code, result.stderr
    assert "Traceback" not in result.stderr
    *progress, last = result.stderr.splitlines()
    assert last.startswith("error: ")
    assert not any(line.startswith("error: ") for line in progress)
    return last.removeprefix("error: ")
