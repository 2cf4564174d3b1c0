"""The schema of the agents file: providers, MCP servers, repositories, agent profiles and tenant limits."""

import hashlib
from collections.abc import Mapping
from decimal import Decimal
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self, TypedDict

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, HttpUrl, StringConstraints, model_validator

from wakeline._ids_and_utf8 import is_name
from wakeline.type.v1 import usage_pb2

# The two tool servers that need no section of their own.
PUBLISHER = "publisher"
WORKSPACE = "workspace"
RUN_COMMAND = "run_command"
# The repository id that stands for the commit of the execution's task.
TASK_REPOSITORY = "task"
REPLAYS_SHARE_OF_BUDGET = Decimal("0.8")


def _name(value: str) -> str:
    if not is_name(value):
        raise ValueError("expected 1 to 128 letters, digits or ._:/@+-")
    return value


def _not_a_service_setting(variable: str) -> str:
    if variable.startswith("WAKELINE_"):
        raise ValueError("the service's own settings are never handed on")
    return variable


def _absolute(path: Path) -> Path:
    if not path.is_absolute():
        raise ValueError("expected an absolute path")
    return path


Name = Annotated[str, AfterValidator(_name)]
# A name that is valid as the prefix of a tool name, and before the colon in `provider:model`.
Word = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,31}$")]
Variable = Annotated[
    str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$"), AfterValidator(_not_a_service_setting)
]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[str, StringConstraints(pattern=r"^[!-~]([ -~]*[!-~])?$")]
Argument = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
Dollars = Annotated[Decimal, Field(ge=0, max_digits=18, decimal_places=9)]
Api = Literal["chat_completions", "responses", "anthropic_messages"]
ExecutorName = Literal["bubblewrap", "local"]
# The Agent Client Protocol's kinds of tool.
ToolKind = Literal["read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode", "other"]
Permission = Literal["allow", "reject", "ask"]
# Maps each tool server to the glob patterns of the tools that are allowed.
Mode = Mapping[Word, tuple[str, ...]]


class ModelChoice(NamedTuple):
    provider: str
    model: str

    @classmethod
    def parse(cls, text: str) -> Self:
        provider, _, model = text.partition(":")
        return cls(provider, model)

    def __str__(self) -> str:
        return f"{self.provider}:{self.model}"


class PinnedModel(TypedDict, total=False):
    """The provider, model, endpoint and effort that are fixed for a run."""

    provider: str
    model: str
    endpoint: str
    effort: str


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class _Server(_Section):
    headers: Mapping[HeaderName, HeaderValue] = Field(default_factory=dict)
    # Maps each header to the environment variable that holds its secret value.
    headers_env: Mapping[HeaderName, Variable] = Field(default_factory=dict)


class _Program(_Section):
    command: tuple[Argument, ...] = ()
    env: Mapping[Variable, Argument] = Field(default_factory=dict)
    # Variables of the service's own environment that the program gets too.
    pass_env: tuple[Variable, ...] = ()


class _ForTenants(_Section):
    # None means every tenant.
    tenants: frozenset[str] | None = None

    def admits(self, tenant: str) -> bool:
        return bool(tenant) and (self.tenants is None or tenant in self.tenants)


class Price(_Section):
    """A model's prices, in dollars per million tokens."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None

    def as_message(self) -> usage_pb2.Price:
        return usage_pb2.Price(**{name: f"{abs(value).normalize():f}" for name, value in self if value is not None})


class Provider(_Server):
    # None means Chat Completions, or Responses for a model that refuses that.
    api: Api | None = None
    base_url: HttpUrl
    api_key_env: Variable | None = None
    # None means the model's own context size, from the public model catalog.
    context_tokens: int | None = Field(None, ge=1024)
    # None means the most that the model can write.
    max_output_tokens: int | None = Field(None, ge=16)
    price: Price | None = None
    simulated: bool = False
    # How long the server may send nothing.
    timeout_seconds: float = Field(300, gt=0)
    # The limit is per replica. Further calls wait, and the wait is recorded in the trajectory.
    concurrent_calls: int = Field(256, ge=1)

    @model_validator(mode="after")
    def _leaves_room_for_input(self) -> Self:
        if self.context_tokens and (self.max_output_tokens or 0) > self.context_tokens // 2:
            raise ValueError("max_output_tokens may be half of context_tokens at most")
        return self

    @property
    def endpoint(self) -> str:
        """Identifies the provider's server. It is a hash of the URL, because a URL may contain a key."""
        return hashlib.sha256(str(self.base_url).encode()).hexdigest()[:16]


class McpServer(_Server, _Program):
    url: HttpUrl | None = None
    timeout_seconds: float = Field(120, gt=0)
    # Glob patterns of the tools that change nothing. None trusts the server's own `readOnlyHint`.
    read_only_tools: tuple[str, ...] | None = None

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError("expected either url or command")
        return self

    def is_read_only(self, tool: str, *, hint: bool) -> bool:
        patterns = self.read_only_tools
        return hint if patterns is None else any(fnmatchcase(tool, pattern) for pattern in patterns)


class Repository(_ForTenants):
    # Any URL that `git clone` accepts.
    url: Argument
    # None means its default branch.
    ref: Name | None = None


class Confinement(_Section):
    """The resources that each process of a profile may use."""

    network: bool = False
    memory_mib: int = Field(2048, ge=32)
    # The time limit of a command that the built-in agent runs.
    command_seconds: float = Field(300, gt=0)
    output_bytes: int = Field(2**20, ge=1024, le=16 * 2**20)
    # Folders that the process can read in addition to the system's.
    read_only: tuple[Annotated[Path, AfterValidator(_absolute)], ...] = ()


class Profile(_ForTenants, _Program):
    """An agent's configuration. With a `command` it is an ACP agent, and otherwise the built-in agent.

    `env` and `pass_env` apply to the ACP agent's process, or to the commands that the built-in agent runs.
    """

    version: Name = "1"
    tier: Name = "standard"
    provider: Word | None = None
    model: Name | None = None
    # Other models that a session may choose, as `provider:model`.
    other_models: tuple[Name, ...] = ()
    # The allowed reasoning efforts. The first is the default.
    efforts: tuple[Name, ...] = ()
    # None means the review prompt in a run that has a task, and otherwise the general prompt.
    instructions: str | None = Field(None, min_length=1)
    # Limits the publisher's tools to the read-only ones and `submit_review`.
    low_trust: bool = False
    # Child runs try to refute a review's findings before it is submitted.
    second_pass: bool = False
    # Named sets of allowed tools. The first is the default.
    modes: Mapping[Name, Mode] = Field({"default": {PUBLISHER: ("*",)}}, min_length=1)
    # A task's execution gets a checkout of its commit.
    checkout: bool = False
    # The allowed executors. The first is the default.
    executors: tuple[ExecutorName, ...] = Field(("bubblewrap",), min_length=1)
    confinement: Confinement = Confinement()
    # How an ACP agent's permission requests are answered. A tool kind that is not listed is rejected.
    permissions: Mapping[ToolKind, Permission] = Field(default_factory=dict)

    # Each of these four limits is for one run, together with its child runs.
    max_model_calls: int = Field(200, ge=1)
    max_seconds: float = Field(1800, gt=0, le=86_400)
    max_tokens: int | None = Field(None, ge=1)
    max_cost: Dollars | None = None
    idle_seconds: float = Field(86_400, gt=0, le=90 * 86_400)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if not self.command:
            if not (self.provider and self.model):
                raise ValueError("expected provider and model, or the command of an outside agent")
            return self
        built_in = {"provider", "other_models", "efforts", "max_model_calls", "max_tokens", "max_cost", "second_pass"}
        if given := sorted(built_in & self.model_fields_set):
            raise ValueError(f"{given[0]} is only for the built-in agent, and this profile has a command")
        return self

    @property
    def is_acp(self) -> bool:
        return bool(self.command)

    @property
    def models(self) -> list[ModelChoice]:
        """Lists the models that the profile allows, with the default first. An ACP agent has none."""
        if not (self.provider and self.model):
            return []
        return [ModelChoice(self.provider, self.model), *map(ModelChoice.parse, self.other_models)]

    @property
    def servers(self) -> set[str]:
        return {server for mode in self.modes.values() for server in mode}

    def allows(self, mode: str, server: str, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.modes.get(mode, {}).get(server, ()))


class TenantLimits(_Section):
    # Turns under way, on all replicas together.
    concurrent_executions: int = Field(256, ge=1)
    # Executions that are waiting to start a turn.
    pending_executions: int = Field(10_000, ge=1)
    # The tenant's spending limit for each UTC day.
    daily_budget: Dollars | None = None

    @property
    def budget_for_replays(self) -> Decimal | None:
        """The day's spending at which replays stop, so that they never use up the budget of other runs."""
        return None if self.daily_budget is None else self.daily_budget * REPLAYS_SHARE_OF_BUDGET


class Agents(_Section):
    """The whole agents file. It comes from the deployment, never from a caller."""

    providers: Mapping[Word, Provider] = Field(default_factory=dict)
    mcp_servers: Mapping[Word, McpServer] = Field(default_factory=dict)
    repositories: Mapping[Name, Repository] = Field(default_factory=dict)
    profiles: Mapping[Name, Profile] = Field(default_factory=dict)
    tenant_defaults: TenantLimits = TenantLimits()
    tenants: Mapping[str, TenantLimits] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        if reserved := {PUBLISHER, WORKSPACE} & set(self.mcp_servers):
            raise ValueError(f"mcp_servers.{min(reserved)} has the name of a server that is built in")
        if TASK_REPOSITORY in self.repositories:
            raise ValueError(f"repositories.{TASK_REPOSITORY} has the name that stands for a task's commit")
        for name, profile in self.profiles.items():
            for index, (provider, model) in enumerate(profile.models):
                key = "other_models" if index else "provider"
                if provider not in self.providers:
                    raise ValueError(f"profiles.{name}.{key} names {provider}, which is not defined")
                if not model:
                    raise ValueError(f"profiles.{name}.{key} must have the form provider:model")
            if unknown := profile.servers - {PUBLISHER, WORKSPACE, *self.mcp_servers}:
                raise ValueError(f"profiles.{name}.modes names the server {min(unknown)}, which is not defined")
        return self

    def for_tenant(self, tenant: str) -> dict[str, Profile]:
        return {name: profile for name, profile in self.profiles.items() if profile.admits(tenant)}

    def limits(self, tenant: str) -> TenantLimits:
        own = self.tenants.get(tenant, TenantLimits())
        return self.tenant_defaults.model_copy(update=own.model_dump(exclude_unset=True))

    def runs_processes(self, profile: Profile) -> bool:
        return (
            profile.is_acp
            or any(profile.allows(mode, WORKSPACE, RUN_COMMAND) for mode in profile.modes)
            or any(self.mcp_servers[name].command for name in profile.servers & set(self.mcp_servers))
        )

    def needs_workspace(self, profile: Profile) -> bool:
        return WORKSPACE in profile.servers or self.runs_processes(profile)

    def repository(self, tenant: str, name: str) -> Repository | None:
        listed = self.repositories.get(name)
        return listed if listed and listed.admits(tenant) else None

    def pin(self, model: ModelChoice, effort: str) -> PinnedModel:
        endpoint = self.providers[model.provider].endpoint
        return PinnedModel(provider=model.provider, model=model.model, endpoint=endpoint, effort=effort)
