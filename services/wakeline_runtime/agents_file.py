"""Reads the deployment's providers and profiles."""

import os
from pathlib import Path

from wakeline_chassis import toml_file
from wakeline_chassis.errors import StartupError
from wakeline_runtime.domain.profiles import Agents


def load(path: Path | None) -> Agents:
    return toml_file.load(path, Agents) if path else Agents()


def api_keys(agents: Agents) -> dict[str, str]:
    """By provider. One that names no variable gets no key, whatever the environment holds."""
    keys = {}
    for name, provider in agents.providers.items():
        if provider.api_key_env:
            keys[name] = os.environ.get(provider.api_key_env, "").strip()
            if not (keys[name] and keys[name].isascii() and keys[name].isprintable()):
                raise StartupError(f"The provider {name} needs a key in {provider.api_key_env}.")
    return keys
