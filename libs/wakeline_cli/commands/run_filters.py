"""The options that choose runs, which `wakeline runs list` and other commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import wakeline
from wakeline_cli import id_prefixes
from wakeline_cli.commands import options, time_options
from wakeline_cli.commands.options import option
from wakeline_cli.errors import BadInput

if TYPE_CHECKING:
    from wakeline.trajectory.v1.service_pb2 import ListRunsRequest, ReplayFilter

VersionFilter = Annotated[str | None, option("VERSION", "Filter by the agent's version.", "--version")]
ToolFilter = Annotated[str | None, option("NAME", "Only runs that called this tool.", "--tool")]
RepositoryFilter = Annotated[str | None, option("NAME", "Filter by repository, as `owner/name`.", "--repository")]
FeedbackFilter = Annotated[
    list[str] | None,
    option("FILTER", "Only those with feedback such as `helpful=false`, `score<0.5` or `score`.", "--feedback"),
]
ReplaysFilter = Annotated[
    Literal["include", "only"] | None, typer.Option("--replays", help="Replays' runs are left out by default.")
]


@dataclass(frozen=True)
class RunFilters:
    """The values of the options. Each field is one option."""

    pull_request: options.PullRequestFilter = None
    status: Annotated[
        str | None,
        option(
            "WORD", "Only those that are running, completed, failed and so on.", autocompletion=lambda: [*_statuses()]
        ),
    ] = None
    agent: options.AgentFilter = None
    version: VersionFilter = None
    model: options.ModelFilter = None
    tool: ToolFilter = None
    repository: RepositoryFilter = None
    owner: options.OwnerFilter = None
    session: options.SessionFilter = None
    execution: Annotated[str | None, option("EXECUTION", "Filter by execution.", "--execution")] = None
    task: options.TaskFilter = None
    parent: Annotated[str | None, option("RUN", "Only those that this run started.")] = None
    label: options.LabelFilter = None
    feedback: FeedbackFilter = None
    replays: ReplaysFilter = None
    since: time_options.SinceFilter = None
    until: time_options.UntilFilter = None

    def __bool__(self) -> bool:
        return any(astuple(self))

    def request(self) -> "ListRunsRequest":
        """Checks the values, and returns a request with the filters that need no platform. `add_ids` adds the rest."""
        from wakeline.trajectory.v1.service_pb2 import ListRunsRequest

        return ListRunsRequest(
            agent_id=self.agent or "",
            agent_version=self.version or "",
            model=self.model or "",
            tool=self.tool or "",
            repository=self.repository or "",
            replays=replay_filter(self.replays),
            owner=self.owner or "",
            pull_request=self.pull_request or "",
            labels=options.pairs("--label", self.label),
            feedback=feedback_filters(self.feedback),
            termination=_termination(self.status) if self.status else None,
            **time_options.time_range(self.since, self.until),
        )

    def add_ids(self, client: "wakeline.Client", request: "ListRunsRequest") -> None:
        """Sets the filters that take an id, which the user may have shortened."""
        method = client.trajectory.ListRuns
        id_prefixes.SESSION.set_filter(client, self.session, method, request, "session_id")
        id_prefixes.EXECUTION.set_filter(client, self.execution, method, request, "execution_id")
        id_prefixes.TASK.set_filter(client, self.task, method, request, "task_id")
        id_prefixes.RUN.set_filter(client, self.parent, method, request, "parent_run_id")


def with_run_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Turns a command's parameter `filters` into one option for each field of `RunFilters`."""
    fields = inspect.signature(RunFilters).parameters

    @functools.wraps(command)
    def collect(**given: Any) -> None:
        command(filters=RunFilters(**{name: given.pop(name) for name in fields}), **given)

    parameters = [
        each.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for own in inspect.signature(command).parameters.values()
        for each in (fields.values() if own.name == "filters" else [own])
    ]
    vars(collect)["__signature__"] = inspect.Signature(parameters)
    return collect


def _statuses() -> dict[str, str]:
    from wakeline.type.v1.termination_pb2 import Termination
    from wakeline_wording.figures import enum_label

    return {enum_label(Termination, n).replace(" ", "-") if n else "running": name for name, n in Termination.items()}


def replay_filter(word: str | None) -> "ReplayFilter.ValueType":
    from wakeline.trajectory.v1.service_pb2 import ReplayFilter

    return ReplayFilter.Value(f"REPLAY_FILTER_{(word or 'unspecified').upper()}")


def feedback_filters(given: list[str] | None) -> list[Any]:
    from wakeline_wording.feedback import parse_filter

    try:
        return [parse_filter(each) for each in given or ()]
    except ValueError as error:
        raise BadInput(str(error)) from None


def _termination(status: str) -> Any:
    names = _statuses()
    try:
        return names[status.lower().replace("_", "-").replace(" ", "-")]
    except KeyError:
        raise BadInput(f"--status takes one of: {', '.join(names)}.") from None
