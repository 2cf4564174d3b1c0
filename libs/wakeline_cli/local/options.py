"""Reads and validates the local platform's options, from flags and environment variables, before it starts."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from wakeline_cli.embedded.binaries import Source
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.local.model_option import Provider
from wakeline_cli.url_variables import optional_url

STAND_IN = "stand-in"


@dataclass(frozen=True)
class Options:
    sandbox: bool
    provider: Provider | None
    agents_file: Path | None
    key_variables: frozenset[str]
    """The variables that hold keys for models and tools, which only the runtime may see."""
    github_api_urls: list[str]
    postgres_url: str | None
    rabbitmq_url: str | None
    source: Source

    @classmethod
    def read(cls, *, sandbox: bool, model: str | None) -> Self:
        if sandbox and not shutil.which("git"):
            raise CliError("The sandbox needs git, which is not on PATH.", ExitCode.UNAVAILABLE)
        agents_file = Path(path).absolute() if (path := os.environ.get("WAKELINE_AGENTS_FILE")) else None
        if agents_file and model is not None:
            raise BadInput("--model conflicts with WAKELINE_AGENTS_FILE. Name the model there, or unset it.")
        provider = None if model is None else Provider.read(model)
        keys = set(provider.secrets) if provider else set()
        return cls(
            sandbox=sandbox,
            provider=provider,
            agents_file=agents_file,
            key_variables=frozenset(_key_variables(agents_file) if agents_file else keys),
            github_api_urls=_github_api_urls(),
            postgres_url=optional_url("WAKELINE_POSTGRES_URL", "postgresql", "postgres"),
            rabbitmq_url=optional_url("WAKELINE_RABBITMQ_URL", "amqp", "amqps"),
            source=Source.from_environment(),
        )

    @property
    def model(self) -> str | None:
        """Returns the reviewer's model, or None if there is none or the user's agents file chooses it."""
        if self.provider:
            return self.provider.option
        return STAND_IN if self.sandbox and not self.agents_file else None


def flags(*, sandbox: bool, model: str | None) -> list[str]:
    return [*(["--sandbox"] if sandbox else []), *(["--model", model] if model else [])]


def _key_variables(agents_file: Path) -> set[str]:
    # Imported late, because pydantic would slow every command's start.
    from wakeline_chassis import toml_file
    from wakeline_chassis.errors import StartupError

    try:
        agents = toml_file.read(agents_file)
    except StartupError as error:
        raise BadInput(f"WAKELINE_AGENTS_FILE: {error}") from None
    # The runtime checks the file's shape, and names what is wrong with it.
    named: list[object] = []
    for section in ("providers", "mcp_servers", "profiles"):
        for table in _values(agents.get(section)):
            if isinstance(table, dict):
                named += [table.get("api_key_env"), *_values(table.get("headers_env")), *_values(table.get("pass_env"))]
    # The runtime refuses a file that names one of its own settings, and must not be handed that setting first.
    return {name for name in named if isinstance(name, str) and not name.startswith("WAKELINE_")}


def _values(given: object) -> list[object]:
    return list(given.values()) if isinstance(given, dict) else given if isinstance(given, list) else []


def _github_api_urls() -> list[str]:
    try:
        urls = json.loads(os.environ.get("WAKELINE_GITHUB_API_URLS") or '["https://api.github.com"]')
    except ValueError:
        urls = None
    if not (isinstance(urls, list) and all(isinstance(url, str) for url in urls)):
        raise BadInput("WAKELINE_GITHUB_API_URLS must be a JSON list of URLs.")
    return urls
