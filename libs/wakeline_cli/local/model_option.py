"""Turns `--model PROVIDER:NAME[,SETTING=VALUE...]` and that provider's usual variables into a provider's settings."""

import base64
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self
from urllib.parse import unquote, urlsplit

from wakeline_cli.errors import BadInput
from wakeline_cli.url_variables import optional_url


class _Vendor(NamedTuple):
    # Empty if each customer has an address of their own.
    base_url: str
    # The first that is set holds the key. A vendor with none is a local server.
    key_variables: tuple[str, ...]
    url_variable: str
    # None leaves the runtime to find out which of OpenAI's APIs the server takes.
    api: str | None = None
    # By header, the variable from which the vendor's SDK takes it.
    header_variables: Mapping[str, str] = {}


_VENDORS = {
    "openai": _Vendor(
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        "OPENAI_BASE_URL",
        header_variables={"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"},
    ),
    "anthropic": _Vendor(
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY",),
        "ANTHROPIC_BASE_URL",
        api="anthropic_messages",
        header_variables={"anthropic-workspace-id": "ANTHROPIC_WORKSPACE_ID"},
    ),
    "gemini": _Vendor(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "GEMINI_BASE_URL",
    ),
    "openrouter": _Vendor("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), "OPENROUTER_BASE_URL"),
    "azure": _Vendor("", ("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT"),
    "deepseek": _Vendor("https://api.deepseek.com", ("DEEPSEEK_API_KEY",), "DEEPSEEK_BASE_URL"),
    "xai": _Vendor("https://api.x.ai/v1", ("XAI_API_KEY",), "XAI_BASE_URL"),
    "ollama": _Vendor("http://127.0.0.1:11434/v1", (), "OLLAMA_BASE_URL"),
}
_NUMBER = r"[1-9][0-9]{0,8}", "a whole number"
# The `--model` settings, named as in the agents file. Each has a pattern and a description of its values.
_SETTINGS = {
    "api": ("chat_completions|responses|anthropic_messages", "chat_completions, responses or anthropic_messages"),
    "context_tokens": _NUMBER,
    "max_output_tokens": _NUMBER,
    "timeout_seconds": _NUMBER,
    "effort": (r"[a-z]+", "a reasoning effort, such as high"),
    "workspace": (r"[A-Za-z0-9_-]+", "an Anthropic workspace's id"),
}
_NAME = re.compile(r"[A-Za-z0-9._:/@+-]+")


class ModelOption(NamedTuple):
    vendor: str
    model: str
    settings: Mapping[str, str]

    @classmethod
    def parse(cls, text: str) -> Self:
        named, *given = text.split(",")
        vendor, _, model = named.partition(":")
        if vendor not in _VENDORS or not _NAME.fullmatch(model):
            raise BadInput(
                f"--model takes PROVIDER:NAME, such as openai:NAME, not {text!r}."
                f" PROVIDER is one of {', '.join(_VENDORS)}, and NAME has letters, digits and ._:/@+-."
            )
        settings = {name.strip(): value.strip() for name, _, value in (each.partition("=") for each in given)}
        for name, value in settings.items():
            if name not in _SETTINGS:
                raise BadInput(f"--model has no setting {name!r}. It has {', '.join(_SETTINGS)}.")
            if not re.fullmatch(_SETTINGS[name][0], value):
                raise BadInput(f"In --model, {name} takes {_SETTINGS[name][1]}, not {value!r}.")
        return cls(vendor, model, settings)

    @property
    def key_variables(self) -> tuple[str, ...]:
        return _VENDORS[self.vendor].key_variables


@dataclass(frozen=True)
class Provider:
    # As the user wrote it.
    option: str
    vendor: str
    model: str
    effort: str | None
    # The keys of its section in the agents file.
    section: Mapping[str, object]
    # The variables that the section names, which only the runtime may see and no file may hold.
    secrets: Mapping[str, str] = field(repr=False)

    @classmethod
    def read(cls, text: str) -> Self:
        name, model, given = ModelOption.parse(text)
        vendor, settings = _VENDORS[name], dict(given)
        key_variable = next(filter(os.environ.get, vendor.key_variables), None)
        base_url = _base_url(text, vendor, has_key=key_variable is not None)
        headers = _headers(name, vendor)
        if "@" in (parts := urlsplit(base_url)).netloc:
            # The URL is written to a file, so its password travels as a header.
            login, _, host = parts.netloc.rpartition("@")
            headers["authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
            base_url = parts._replace(netloc=host).geturl()
        if workspace := settings.pop("workspace", None):
            headers["anthropic-workspace-id"] = workspace
        header_variables = {header: f"MODEL_HEADER_{number}" for number, header in enumerate(headers, 1)}
        secrets = {header_variables[header]: value for header, value in headers.items()}
        if key_variable:
            secrets[key_variable] = os.environ[key_variable]
            if name == "azure":
                header_variables["api-key"] = key_variable
        # With its regions, such as eu.api.openai.com.
        is_openai = f".{urlsplit(base_url).hostname}".endswith(".api.openai.com")
        effort = settings.pop("effort", None)
        section = {
            "base_url": base_url,
            "api": settings.pop("api", "responses" if is_openai else vendor.api),
            "api_key_env": key_variable,
            "headers_env": header_variables,
            "price": None if vendor.key_variables else {"input": "0", "output": "0"},
            **{setting: int(number) for setting, number in settings.items()},
        }
        return cls(text, name, model, effort, {key: value for key, value in section.items() if value}, secrets)


def _base_url(option: str, vendor: _Vendor, *, has_key: bool) -> str:
    given = optional_url(vendor.url_variable, "https", "http")
    if not (given or vendor.base_url):
        raise BadInput(f"--model {option} needs {vendor.url_variable}, such as https://RESOURCE.openai.azure.com.")
    if vendor.key_variables and not (has_key or given):
        variables = f"{vendor.key_variables[0]}, or {vendor.url_variable}"
        raise BadInput(f"--model {option} needs {variables} for a server without keys.")
    if given and not vendor.base_url and (parts := urlsplit(given)).path.strip("/") in ("", "openai"):
        # Azure shows its customers the endpoint without the API's path.
        return parts._replace(path="/openai/v1").geturl()
    return given or vendor.base_url


def _headers(name: str, vendor: _Vendor) -> dict[str, str]:
    """Reads a provider's extra HTTP headers from the environment variables that its SDK uses."""
    headers = {header: os.environ.get(variable, "") for header, variable in vendor.header_variables.items()}
    variable = f"{name.upper()}_CUSTOM_HEADERS"
    for line in filter(str.strip, os.environ.get(variable, "").splitlines()):
        if not (found := re.fullmatch(r"\s*([A-Za-z0-9_-]+)\s*:(.*)", line)):
            raise BadInput(f"{variable} must have one header on each line, as Name: value.")
        headers[found[1].lower()] = found[2]
    return {header: value.strip() for header, value in headers.items() if value.strip()}
