"""Generates the runtime's agents file when the user has not supplied one."""

import json
from collections.abc import Mapping

from wakeline_cli.local.model_option import Provider
from wakeline_cli.local.options import STAND_IN


def for_provider(provider: Provider) -> str:
    efforts = {"efforts": [provider.effort]} if provider.effort else {}
    return _reviewer(provider.vendor, provider.section, {"model": provider.model, **efforts})


def for_stand_in(base_url: str) -> str:
    price = {"input": "2.00", "cached": "0.50", "output": "8.00"}
    section = {"base_url": base_url, "context_tokens": 128_000, "simulated": True, "price": price}
    return _reviewer(STAND_IN, section, {"model": STAND_IN})


def _reviewer(name: str, provider: Mapping[str, object], profile: Mapping[str, object]) -> str:
    lines = [
        "# Each start overwrites this file. To change it, copy it and name the copy in WAKELINE_AGENTS_FILE.",
        f"[providers.{name}]",
        *_assignments(provider),
        "",
        "[profiles.reviewer]",
        *_assignments({"provider": name, **profile}),
    ]
    return "\n".join(lines) + "\n"


def _assignments(table: Mapping[str, object]) -> list[str]:
    """Renders TOML assignments. Scalars and lists use `json.dumps`, whose output for them is valid TOML."""
    return [
        f"{key} = {{ {', '.join(_assignments(value))} }}"
        if isinstance(value, Mapping)
        else f"{key} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in table.items()
    ]
