"""Reads the deployment's providers and profiles."""

import codecs
import os
import tomllib
from pathlib import Path

from pydantic import ValidationError

from wakeline_chassis.errors import StartupError
from wakeline_runtime.domain.profiles import Agents


def load(path: Path | None) -> Agents:
    if path is None:
        return Agents()
    try:
        agents = Agents.model_validate(tomllib.loads(_text(path.read_bytes())))
    except OSError as error:
        raise StartupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise StartupError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise StartupError(f"{path}: {error}.") from None
    except ValidationError as error:
        faults = (": ".join(filter(None, [".".join(map(str, f["loc"])), f["msg"]])) for f in error.errors())
        raise StartupError(f"{path}: {'; '.join(faults)}.") from None
    return agents


def api_keys(agents: Agents) -> dict[str, str]:
    """By provider. One that names no variable gets no key, whatever the environment holds."""
    keys = {}
    for name, provider in agents.providers.items():
        if provider.api_key_env:
            keys[name] = os.environ.get(provider.api_key_env, "").strip()
            if not (keys[name] and keys[name].isascii() and keys[name].isprintable()):
                raise StartupError(f"The provider {name} needs a key in {provider.api_key_env}.")
    return keys


def _text(data: bytes) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
