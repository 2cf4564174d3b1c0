"""Reads and validates a TOML configuration file. Errors name the line or key at fault."""

import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from wakeline_chassis.errors import StartupError
from wakeline_chassis.text_decoding import NotText, decode_text

M = TypeVar("M", bound=BaseModel)


def load(path: Path, model: type[M]) -> M:
    try:
        return model.model_validate(read(path))
    except ValidationError as error:
        faults = (": ".join(filter(None, [".".join(map(str, f["loc"])), f["msg"]])) for f in error.errors())
        raise StartupError(f"{path}: {'; '.join(faults)}.") from None


def read(path: Path) -> dict[str, Any]:
    try:
        # As decimals, because a float would round a price.
        return tomllib.loads(decode_text(path.read_bytes()), parse_float=Decimal)
    except OSError as error:
        raise StartupError(f"Cannot read {path}: {error.strerror}.") from None
    except NotText as error:
        raise StartupError(f"{path} {error}. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise StartupError(f"{path}: {error}.") from None
