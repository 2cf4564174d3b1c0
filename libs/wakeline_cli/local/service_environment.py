"""Builds the command line and environment variables of each local service, the console and the sandbox."""

import json
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from wakeline_chassis.services import CONSOLE, GITHUB_PUBLISHER, RUNTIME, SERVICES, SESSION_HISTORY, TRAJECTORY, Service
from wakeline_cli.host.child_process import Program
from wakeline_cli.host.files import make_private_folder, write_private
from wakeline_cli.host.ports import LOOPBACK
from wakeline_cli.local import default_agents_file
from wakeline_cli.local.addresses import Addresses
from wakeline_cli.local.credentials import Credentials
from wakeline_cli.local.home import Home
from wakeline_cli.local.options import Options

if TYPE_CHECKING:
    from wakeline_chassis.database.provision import RoleUrls

_SETTINGS = re.compile(r"WAKELINE_\w+|OTEL_\w+")
# Every child needs these, even if an agents file names one for a tool too.
_BASICS = re.compile(
    r"""PATH | HOME | TMPDIR | TZ | LANG | LANGUAGE | LC_\w+
    | PYTHON(PATH|HOME|USERBASE|UTF8) | (DY)?LD_LIBRARY_PATH
    | (?i:(HTTPS?|ALL|GRPC)_PROXY)
    | SSL_CERT_(FILE|DIR) | (REQUESTS|CURL)_CA_BUNDLE | GRPC_DEFAULT_SSL_ROOTS_FILE_PATH""",
    re.VERBOSE,
)
# Variables that children never inherit: the user's credentials, and settings of another platform or of one child.
_WITHHELD = re.compile(
    r"WAKELINE_(TOKEN|TOKEN_FILE|CA_FILE|TLS_\w+|SANDBOX_TOKEN|ENCRYPTION_KEYS_FILE|\w+_ADDRESS"
    r"|(POSTGRES|RABBITMQ|RABBITMQ_MANAGEMENT|DATABASE|WORKER_DATABASE|\w+_OWNER)_URL)"
)


class ServiceEnvironment:
    def __init__(self, home: Home, options: Options, addresses: Addresses, credentials: Credentials) -> None:
        self._home = home
        self._options = options
        self._addresses = addresses
        self._credentials = credentials
        self._issuers = credentials.issuers()
        self._inherited = _inherited(without=options.key_variables)
        self._publisher_url = f"http://{addresses.http(GITHUB_PUBLISHER)}"
        self.console_url = f"http://{addresses.http(CONSOLE)}"
        self._public_url = os.environ.get("WAKELINE_PUBLIC_URL") or self.console_url
        self._name = os.environ.get("WAKELINE_PLATFORM_NAME") or f"local-{credentials.password('name')[:12]}"
        self._sandbox_token = credentials.password("sandbox")
        self.sandbox_admin_url = f"http://admin:{self._sandbox_token}@{addresses.sandbox}"

    def service(self, service: Service, roles: "RoleUrls", rabbitmq_url: str, *, paused: bool = False) -> Program:
        settings = {
            "WAKELINE_PLATFORM_NAME": self._name,
            "WAKELINE_DATABASE_URL": roles.server,
            "WAKELINE_WORKER_DATABASE_URL": roles.worker,
            "WAKELINE_RABBITMQ_URL": rabbitmq_url,
            "WAKELINE_GRPC_ADDRESS": self._addresses.grpc(service),
            "WAKELINE_HTTP_ADDRESS": self._addresses.http(service),
            "WAKELINE_ISSUERS": self._issuers,
        }
        # Session history and trajectory are never paused, so that read-only commands see current data.
        if paused and service in (GITHUB_PUBLISHER, RUNTIME):
            settings["WAKELINE_PAUSED"] = "true"
        if service is GITHUB_PUBLISHER:
            settings |= self._publisher_settings()
        if service is RUNTIME:
            settings |= self._runtime_settings()
        return self._python(service.name, ["wakeline_cli", "serve", service.name], settings)

    def console(self) -> Program:
        settings = {
            "WAKELINE_HTTP_ADDRESS": self._addresses.http(CONSOLE),
            "WAKELINE_PUBLIC_URL": self._public_url,
            "WAKELINE_SIGN_IN_LINKS": "true",
            "WAKELINE_SIGN_IN_FOLDER": str(self._home.sign_ins),
            **{service.address_variable: self._addresses.grpc(service) for service in SERVICES.values()},
        }
        return self._python(CONSOLE.name, ["wakeline_cli", "serve", CONSOLE.name], settings)

    def sandbox(self) -> Program:
        settings = {
            "WAKELINE_SANDBOX_ADDRESS": self._addresses.sandbox,
            "WAKELINE_SANDBOX_DIRECTORY": str(make_private_folder(self._home.sandbox)),
            "WAKELINE_SANDBOX_WEBHOOK_URL": f"{self._publisher_url}/webhooks/github",
            "WAKELINE_SANDBOX_TOKEN": self._sandbox_token,
        }
        return self._python("sandbox", ["wakeline_sandbox"], settings)

    def _publisher_settings(self) -> dict[str, str]:
        sandbox = [f"http://{self._addresses.sandbox}/api/v3"] if self._options.sandbox else []
        return {
            "WAKELINE_PUBLIC_URL": self._public_url,
            "WAKELINE_ENCRYPTION_KEYS_FILE": str(self._credentials.encryption_keys_file()),
            "WAKELINE_GITHUB_API_URLS": json.dumps(self._options.github_api_urls + sandbox),
            "WAKELINE_UNPACED_API_URLS": os.environ.get("WAKELINE_UNPACED_API_URLS") or json.dumps(sandbox),
        }

    def _runtime_settings(self) -> dict[str, str]:
        settings = {
            "WAKELINE_PUBLIC_URL": self._public_url,
            "WAKELINE_TOKEN_FILE": str(self._home.runtime_token),
            SESSION_HISTORY.address_variable: self._addresses.grpc(SESSION_HISTORY),
            TRAJECTORY.address_variable: self._addresses.grpc(TRAJECTORY),
            GITHUB_PUBLISHER.address_variable: self._addresses.grpc(GITHUB_PUBLISHER),
            "WAKELINE_WORKSPACE_ROOT": str(
                Path(os.environ.get("WAKELINE_WORKSPACE_ROOT") or self._home.workspaces).absolute()
            ),
            "WAKELINE_GITHUB_PUBLISHER_MCP_URL": f"{self._publisher_url}/mcp",
            **{
                name: os.environ[name]
                for name in self._options.key_variables - set(self._inherited)
                if name in os.environ
            },
            **(self._options.provider.secrets if self._options.provider else {}),
        }
        if agents := self._agents_file():
            settings["WAKELINE_AGENTS_FILE"] = str(agents)
        return settings

    def _agents_file(self) -> Path | None:
        options = self._options
        if options.agents_file:
            return options.agents_file
        if options.provider:
            text = default_agents_file.for_provider(options.provider)
        elif options.sandbox:
            text = default_agents_file.for_stand_in(f"http://{self._addresses.sandbox}/v1")
        else:
            return None
        write_private(self._home.agents, text)
        return self._home.agents

    def _python(self, name: str, arguments: list[str], settings: dict[str, str]) -> Program:
        # -P keeps the working folder's modules from being imported in place of ours.
        return Program(name, [sys.executable, "-P", "-m", *arguments], self._inherited | settings, self._home.own)


def _inherited(*, without: frozenset[str]) -> dict[str, str]:
    environment = {
        # Children run in another folder than the one that the user's relative paths start from.
        name: str(Path(value).absolute()) if name.endswith("_FILE") and value else value
        for name, value in os.environ.items()
        if _BASICS.fullmatch(name)
        or (_SETTINGS.fullmatch(name) and not _WITHHELD.fullmatch(name) and name not in without)
    }
    given = ",".join(os.environ.get(name, "") for name in ("NO_PROXY", "no_proxy")).split(",")
    direct = "*" if "*" in given else ",".join(dict.fromkeys([*filter(None, given), LOOPBACK, "localhost"]))
    return environment | {"NO_PROXY": direct, "no_proxy": direct}
