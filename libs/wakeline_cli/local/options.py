"""What the user asks of a platform, from flags and variables. All of it is checked before anything starts."""

import json
import os
import re
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from wakeline_cli.embedded.programs import Source
from wakeline_cli.errors import CliError, ExitCode

STAND_IN = "stand-in"

_MODEL = re.compile(r"openai:[A-Za-z0-9._:/@+-]+")
_OPENAI_KEY_VARIABLE = "OPENAI_API_KEY"


@dataclass(frozen=True)
class Provider:
    model: str
    base_url: str
    key_variable: str | None


@dataclass(frozen=True)
class Options:
    sandbox: bool
    provider: Provider | None
    agents_file: Path | None
    key_variables: frozenset[str]
    """The variables that hold model keys, which only the runtime may see."""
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
            raise _bad("--model conflicts with WAKELINE_AGENTS_FILE. Name the model there, or unset it.")
        provider = None if model is None else _provider(model)
        keys = {provider.key_variable} if provider and provider.key_variable else set()
        return cls(
            sandbox=sandbox,
            provider=provider,
            agents_file=agents_file,
            key_variables=frozenset(_key_variables(agents_file) if agents_file else keys),
            github_api_urls=_github_api_urls(),
            postgres_url=_url("WAKELINE_POSTGRES_URL", "postgresql", "postgres"),
            rabbitmq_url=_url("WAKELINE_RABBITMQ_URL", "amqp", "amqps"),
            source=Source.from_environment(),
        )

    @property
    def model(self) -> str | None:
        """The reviewer's model. None if there is none, or the user's own agents file chooses it."""
        if self.provider:
            return f"openai:{self.provider.model}"
        return STAND_IN if self.sandbox and not self.agents_file else None


def flags(*, sandbox: bool, model: str | None) -> list[str]:
    return [*(["--sandbox"] if sandbox else []), *(["--model", model] if model else [])]


def check_model(model: str) -> None:
    if not _MODEL.fullmatch(model):
        raise _bad(f"--model takes openai:NAME, with letters, digits and ._:/@+- in NAME, not {model!r}.")


def _provider(model: str) -> Provider:
    check_model(model)
    base_url = _url("OPENAI_BASE_URL", "https", "http")
    has_key = bool(os.environ.get(_OPENAI_KEY_VARIABLE))
    if not (has_key or base_url):
        raise _bad(f"--model {model} needs {_OPENAI_KEY_VARIABLE}, or OPENAI_BASE_URL for a server without keys.")
    return Provider(
        model=model.removeprefix("openai:"),
        base_url=base_url or "https://api.openai.com/v1",
        key_variable=_OPENAI_KEY_VARIABLE if has_key else None,
    )


def _key_variables(agents_file: Path) -> set[str]:
    try:
        providers = tomllib.loads(agents_file.read_text(encoding="utf-8")).get("providers")
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise _bad(f"Cannot read WAKELINE_AGENTS_FILE {agents_file}: {reason}.") from None
    # The runtime checks the file's shape, and names what is wrong with it.
    tables = providers.values() if isinstance(providers, dict) else ()
    return {str(table["api_key_env"]) for table in tables if isinstance(table, dict) and "api_key_env" in table}


def _github_api_urls() -> list[str]:
    try:
        urls = json.loads(os.environ.get("WAKELINE_GITHUB_API_URLS") or '["https://api.github.com"]')
    except ValueError:
        urls = None
    if not (isinstance(urls, list) and all(isinstance(url, str) for url in urls)):
        raise _bad("WAKELINE_GITHUB_API_URLS must be a JSON list of URLs.")
    return urls


def _url(variable: str, *schemes: str) -> str | None:
    url = os.environ.get(variable)
    if not url:
        return None
    try:
        if urlsplit(url).scheme in schemes and url.isprintable():
            return url
    except ValueError:
        pass
    # The value is not repeated, because it may hold a password.
    raise _bad(f"{variable} must be a URL that begins with {' or '.join(f'{name}://' for name in schemes)}.")


def _bad(message: str) -> CliError:
    return CliError(message, ExitCode.BAD_INPUT)
