"""A real PgBouncer in transaction mode."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.postgres_and_rabbitmq import run_apart
from wakeline_cli.host.child_process import ChildProcess, ProcessRecords, Program
from wakeline_cli.host.files import write_private
from wakeline_cli.host.health_checks import check_port, probe
from wakeline_cli.host.ports import LOOPBACK, PortClaims
from wakeline_cli.host.server_os_user import Account

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ.get('PATH', '')}:/usr/sbin")


@contextmanager
def running_pooler(admin_url, logs, *, backends, certificate=None):
    """Gives its port. With a certificate, it takes only TLS."""
    admin, account = urlsplit(admin_url), Account.for_servers()
    with tempfile.TemporaryDirectory() as name, PortClaims() as ports:
        folder, port = Path(name), ports.claim()
        settings = {
            "listen_addr": LOOPBACK,
            "listen_port": port,
            "unix_socket_dir": "",
            "pool_mode": "transaction",
            "default_pool_size": backends,
            # So that one client's transactions do get different backends.
            "server_round_robin": 1,
            "max_client_conn": 1000,
            "auth_type": "scram-sha-256",
            "auth_file": "users",
            "auth_user": admin.username,
        }
        files = {"users": f'"{admin.username}" "{admin.password}"\n'}
        if certificate:
            settings |= {"client_tls_sslmode": "require", "client_tls_cert_file": "crt", "client_tls_key_file": "key"}
            files |= {"crt": certificate.pem, "key": certificate.key}
        files["pgbouncer.ini"] = f"[databases]\n* = host={admin.hostname} port={admin.port}\n[pgbouncer]\n" + "".join(
            f"{name} = {value}\n" for name, value in settings.items()
        )
        account.chown(folder)
        for file, text in files.items():
            write_private(folder / file, text, account)
        child = ChildProcess(
            Program("pgbouncer", [PGBOUNCER, "pgbouncer.ini"], {}, folder, account), ProcessRecords(logs, logs)
        )
        try:
            run_apart(child.start(probe(check_port, port)))
            yield port
        finally:
            run_apart(child.stop())
