"""Creates the dump in `tests/releases` for the version in pyproject.toml."""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.erasure.create_and_find_user_data import rows
from tests.releases import dump_and_load_schemas, sample_data
from tests.releases.call_log import Recording
from tests.releases.old_client import OldClient, todays_descriptors
from tests.releases.read_all_records import read_everything
from tests.releases.release_folder import INTERRUPTED, PROJECT, RELEASES, SETTLED, Release, version_of
from tests.support.postgres_and_rabbitmq import running_servers
from tests.support.sql import sql
from tests.support.tenant import Tenant
from tests.support.waiting import eventually
from wakeline_chassis.services import SERVICES
from wakeline_cli.embedded.binaries import Source
from wakeline_cli.local.home import Home
from wakeline_sandbox.client import SandboxClient

# No platform picks this port by itself. So the one that restores the dump never allows, or calls, the dump's GitHub.
_SANDBOX_PORT = 7419
_SANDBOX = f"http://127.0.0.1:{_SANDBOX_PORT}"


class Refused(Exception):
    pass


def version_to_dump(project, asked=None):
    version = version_of(project)
    if asked not in (None, version):
        raise Refused(f"This is {version}, and only {asked} itself can make the dump of {asked}.")
    tags = ["git", "-C", project, "tag", "--list", f"v{version}"]
    if subprocess.run(tags, capture_output=True, check=True).stdout:
        raise Refused(f"v{version} is tagged, so its dump must stay as it is. Raise the version in pyproject.toml.")
    return version


def make(version):
    """The old folder stays until the new one is whole."""
    with tempfile.TemporaryDirectory() as scratch:
        release = Release(Path(scratch, version))
        release.folder.mkdir()
        with running_servers(Path(scratch), Source.from_environment()) as servers:
            _fill(release, servers, Path(scratch))
        shutil.rmtree(RELEASES / version, ignore_errors=True)
        return Path(shutil.copytree(release.folder, RELEASES / version))


def _fill(release, servers, scratch):
    url, descriptors = servers.create_database(release.database), todays_descriptors()
    (agents := scratch / "agents.toml").write_text(sample_data.agents(f"{_SANDBOX}/v1"))
    with release.platform(scratch / "home", url, servers.rabbitmq_url, WAKELINE_AGENTS_FILE=str(agents)) as platform:
        Home(platform.home).ports.write_text(json.dumps({"sandbox": _SANDBOX_PORT}))
        platform.cli("up", "--detach", "--sandbox", check=True)
        with (
            SandboxClient(platform.status().sandbox.url) as sandbox,
            Tenant(platform, sandbox, SETTLED) as tenant,
            Tenant(platform, sandbox, INTERRUPTED) as interrupted,
            OldClient(platform, descriptors) as client,
        ):
            if not sandbox.app().api_url.startswith(_SANDBOX):
                raise Refused(f"Port {_SANDBOX_PORT} is in use.")
            writes, reads = Recording(client), Recording(client)
            sample_data.settle(tenant, writes)
            sample_data.before_the_interruption(interrupted)
            _wait_until_quiet(url, tenant, interrupted)
            _stop_the_workers(url, release.database)
            sample_data.during_the_interruption(interrupted)
            read_everything(reads)
            if unasked := client.unasked(reads.calls):
                raise Refused(f"Ask for {', '.join(sorted(unasked))} in reading.py, or say in NOT_STORED why not.")
            dumps = {service.schema: dump_and_load_schemas.dump(url, service.schema) for service in SERVICES.values()}
            release.save_recorded("webhooks", [sample_data.signed_webhook(tenant)])

    if empty := dump_and_load_schemas.unexplained_empty_tables("".join(dumps.values())):
        raise Refused(f"No row in {', '.join(empty)}. Add one in sample_data.py, or give the reason in EMPTY.")
    _check_anonymous(scratch, dumps | {"the answers": str([*reads.heard, *writes.heard])})
    for schema, text in dumps.items():
        release.save_dump(schema, text)
    release.save_recorded("reads", reads.calls)
    release.save_recorded("writes", writes.calls)
    release.descriptors.write_bytes(descriptors)
    release.clock.write_text(dump_and_load_schemas.clock_script(sql(url, "SELECT now()")[0][0]))


def _wait_until_quiet(url, *tenants):
    """An event that is in the broker is in no table, so the rows must also stay the same for a few looks."""
    busy = " UNION ALL ".join(
        f"SELECT type FROM {schema}.outbox UNION ALL"
        f" SELECT kind FROM {schema}.work WHERE lease_id IS NOT NULL OR due_time <= now()"
        for schema in (service.schema for service in SERVICES.values())
    )
    looks = []

    def is_quiet():
        looks.append([rows(tenant) for tenant in tenants])
        assert not (left := sql(url, busy)), left
        return looks[-5:] == [looks[-1]] * 5

    eventually(is_quiet)


def _stop_the_workers(url, database):
    """Events are relayed and work is claimed under a role of their own. Without it, calls are still served."""
    held = " UNION ALL ".join(f"SELECT FROM {s.schema}.work WHERE lease_id IS NOT NULL" for s in SERVICES.values())
    roles = [f"{database}_{service.schema}_worker" for service in SERVICES.values()]
    for role in roles:
        sql(url, f'ALTER ROLE "{role}" CONNECTION LIMIT 0')
    sql(url, "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = ANY($1)", roles)
    if sql(url, held):
        raise Refused("Some work was claimed just as the workers stopped, and its lease would never end. Run it again.")


def _check_anonymous(scratch, texts):
    names = [scratch, PROJECT, Path(sys.base_prefix).resolve(), f"{Path.home()}/", socket.gethostname()]
    # A shorter name would be found by chance.
    for name in (name for name in map(str, names) if len(name) > 5):
        for place, text in texts.items():
            if name in text or name.encode().hex() in text:
                raise Refused(f"{name}, which is of this machine, is in {place}.")
