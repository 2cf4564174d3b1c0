"""Loads the agents file, and reads and redacts the secrets that it names."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from wakeline_chassis import toml_file
from wakeline_chassis.errors import StartupError
from wakeline_runtime.config import pricing
from wakeline_runtime.config.agents_schema import Agents, McpServer, Profile, Provider
from wakeline_runtime.errors import ModelUnpriced


def load(path: Path | None) -> Agents:
    agents = toml_file.load(path, Agents) if path else Agents()
    for name, profile in agents.profiles.items():
        for model in profile.models if profile.max_cost is not None else ():
            try:
                pricing.check_priced(agents, model)
            except ModelUnpriced as unpriced:
                raise StartupError(f"{path}: profiles.{name}.max_cost: {unpriced.message}") from None
    return agents


@dataclass(frozen=True, slots=True)
class Secrets:
    """Secrets from the environment. Each goes only to the provider or program whose section names its variable."""

    _values: Mapping[str, str] = field(repr=False)

    @classmethod
    def read(cls, agents: Agents) -> Self:
        values = {}
        for key, variable, is_header in _variables(agents):
            value = os.environ.get(variable, "")
            values[variable] = value = value.strip() if is_header else value
            if not value or (is_header and not (value.isascii() and value.isprintable())):
                raise StartupError(f"{key} needs {'a key' if is_header else 'a value'} in {variable}.")
        return cls(values)

    def api_key(self, provider: Provider) -> str | None:
        return self._values[provider.api_key_env].strip() if provider.api_key_env else None

    def headers(self, server: Provider | McpServer) -> dict[str, str]:
        return {**server.headers, **{name: self._values[held].strip() for name, held in server.headers_env.items()}}

    def environment(self, program: Profile | McpServer) -> dict[str, str]:
        return {**program.env, **{variable: self._values[variable] for variable in program.pass_env}}


def _variables(agents: Agents) -> list[tuple[str, str, bool]]:
    """Lists each secret's section, its environment variable, and whether it is sent in an HTTP header."""
    found = []
    for table in ("providers", "mcp_servers", "profiles"):
        for name, section in getattr(agents, table).items():
            in_headers = [getattr(section, "api_key_env", None), *getattr(section, "headers_env", {}).values()]
            found += [(f"{table}.{name}", variable, True) for variable in in_headers if variable]
            found += [(f"{table}.{name}", variable, False) for variable in getattr(section, "pass_env", ())]
    return found


_MARK = "[secret]"
# A shorter suffix reveals nothing about a secret, and would often match the start of a line by chance.
_SHORTEST_REMNANT = 4


def redact_secrets(tail: str, secrets: Iterable[str]) -> str:
    """Replaces secrets in a text, including one that is JSON-escaped or cut off by the start of the text."""
    forms = {form for secret in secrets for form in (secret.strip(), json.dumps(secret.strip())[1:-1]) if form}
    for form in sorted(forms, key=len, reverse=True):
        tail = tail.replace(form, _MARK)
        remnants = (form[-size:] for size in range(min(len(form), len(tail)), _SHORTEST_REMNANT - 1, -1))
        if remnant := next(filter(tail.startswith, remnants), None):
            tail = _MARK + tail.removeprefix(remnant)
    return tail
