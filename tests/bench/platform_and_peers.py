"""A platform as `wakeline up` starts it, and the peers beside it on its PostgreSQL."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import asyncpg

from tests.adapters import frameworks_environment
from tests.bench.measurements import Skipped
from tests.support.local_platform import Platform
from tests.support.sql import sql
from tests.support.tenant import Tenant
from tests.support.waiting import eventually
from wakeline_sandbox.client import SandboxClient

HERE = Path(__file__).parent
PEERS = Path("build", "peers").absolute()


class Stage(ExitStack):
    """The platform and peers for one benchmark. Each gets a new database, so that none sees another's data."""

    def __init__(self, servers, folder):
        super().__init__()
        self.servers, self.folder = servers, folder

    def platform(self, **variables):
        servers = {"WAKELINE_POSTGRES_URL": self.database(), "WAKELINE_RABBITMQ_URL": self.servers.rabbitmq_url}
        platform = Platform(self.folder / f"home-{uuid.uuid4().hex[:8]}", **servers | variables)
        self.enter_context(platform).cli("up", "--detach", "--sandbox", check=True)
        return platform

    def tenant(self, platform, name=None):
        sandbox = self.enter_context(SandboxClient(platform.status().sandbox.url))
        return self.enter_context(Tenant(platform, sandbox, name))

    def database(self):
        """An administrator's URL for a new one."""
        url = self.servers.create_database(f"bench_{uuid.uuid4().hex[:8]}")
        ((fsync, commit),) = sql(url, "SELECT current_setting('fsync'), current_setting('synchronous_commit')")
        assert (fsync, commit) == ("on", "on"), "Commits must be durable."
        return url

    def program(self, name, *arguments, peer=None, **variables):
        """Starts `programs/NAME.py`, in a peer's environment or in Wakeline's."""
        python = environment(peer) / "bin" / "python" if peer else sys.executable
        command = [python, HERE / "programs" / f"{name}.py", *arguments]
        return self.enter_context(_running(command, self.clean_variables() | variables))

    def framework_program(self, name, *arguments):
        """Starts `programs/NAME.py` with the client and the agent frameworks."""
        command = [frameworks_environment.PYTHON, HERE / "programs" / f"{name}.py", *arguments]
        variables = frameworks_environment.QUIET | {"PYTHONPATH": str(frameworks_environment.ROOT / "libs")}
        return self.enter_context(_running(command, self.clean_variables() | variables))

    def offline_program(self, name, *arguments):
        """Starts `programs/NAME.py` in a network that has only loopback."""
        if not shutil.which("bwrap"):
            raise Skipped("It needs bubblewrap, to keep its peer off the network.")
        offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
        command = [*offline, sys.executable, HERE / "programs" / f"{name}.py", *arguments]
        return self.enter_context(_running(command, self.clean_variables()))

    def clean_variables(self):
        return {"PATH": os.environ["PATH"], "HOME": str(self.folder), "OPENAI_AGENTS_DISABLE_TRACING": "1"}


def environment(peer, python=sys.executable):
    """Installs `peers/PEER.txt` apart from Wakeline, by default for the same Python, unless it is there already."""
    wanted, folder = HERE / "peers" / f"{peer}.txt", PEERS / peer
    installed = folder / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        subprocess.run([python, "-m", "venv", "--clear", folder], check=True)
        pip = [folder / "bin" / "python", "-m", "pip", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "--quiet", "--requirement", wanted], check=True)
        installed.write_text(wanted.read_text())
    return folder


def wait_until_indexed(url):
    eventually(lambda: not sql(url, "SELECT FROM session_history.search_queue LIMIT 1"), timeout=600)


def stored_bytes(url, schema, like="%"):
    """Returns the bytes that a schema's tables, indexes and large values use, after a plain VACUUM."""

    async def measure():
        connection = await asyncpg.connect(url)
        try:
            await connection.execute("VACUUM")
            tables = "FROM pg_class WHERE relkind = 'r' AND relnamespace = $1::text::regnamespace AND relname LIKE $2"
            return int(await connection.fetchval(f"SELECT sum(pg_total_relation_size(oid)) {tables}", schema, like))
        finally:
            await connection.close()

    return asyncio.run(measure())


@contextmanager
def _running(command, variables):
    with subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(work, **arguments):
            process.stdin.write(f"{json.dumps([work, arguments])}\n")
            process.stdin.flush()
            answer = process.stdout.readline()
            assert answer, f"A program ended while it did `{work}`."
            return json.loads(answer)

        try:
            yield ask
        finally:
            process.kill()
