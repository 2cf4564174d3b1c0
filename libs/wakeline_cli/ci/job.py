"""Reads what the GitHub Actions runner tells a job, and writes the job's summary and outputs."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from wakeline_cli.errors import BadInput
from wakeline_cli.github.pull_request_address import PullAddress

_PULL_EVENTS = ("pull_request", "pull_request_target")
_INSIDERS = ("OWNER", "MEMBER", "COLLABORATOR")
_DEPENDABOT = "dependabot[bot]"


@dataclass(frozen=True)
class PullEvent:
    """The pull request that started the job, as it was then. A re-run gets the same event."""

    address: PullAddress
    head_sha: str
    # For a push, the head that it replaced.
    previous_sha: str
    is_fork: bool
    by_insider: bool


@dataclass(frozen=True)
class Job:
    event_name: str
    pull: PullEvent | None
    """None in a merge queue or after a push to the default branch, where there is nothing to review."""
    api_url: str
    server_url: str
    repository: str
    workflow_run_id: str
    actor: str
    is_rerun: bool
    token: str = field(repr=False)

    @classmethod
    def read(cls) -> Self:
        name, repository, run_id = map(_variable, ("GITHUB_EVENT_NAME", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"))
        try:
            pull = _pull_event(name, repository, json.loads(Path(_variable("GITHUB_EVENT_PATH")).read_bytes()))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise BadInput(f"GITHUB_EVENT_PATH does not hold a {name} event.") from None
        return cls(
            event_name=name,
            pull=pull,
            api_url=_variable("GITHUB_API_URL").rstrip("/"),
            server_url=_variable("GITHUB_SERVER_URL").rstrip("/"),
            repository=repository,
            workflow_run_id=run_id,
            actor=os.environ.get("GITHUB_ACTOR", ""),
            is_rerun=os.environ.get("GITHUB_RUN_ATTEMPT", "1") != "1",
            token=_variable("GITHUB_TOKEN"),
        )

    @property
    def url(self) -> str:
        return f"{self.server_url}/{self.repository}/actions/runs/{self.workflow_run_id}"

    @property
    def is_on_enterprise_server(self) -> bool:
        return self.server_url != "https://github.com" and not self.server_url.endswith(".ghe.com")

    @property
    def restriction(self) -> str:
        """Names what makes GitHub withhold the repository's secrets and write access: `fork`, `dependabot` or none."""
        if self.pull and self.pull.is_fork:
            return "fork" if self.event_name == "pull_request" else ""
        return "dependabot" if self.actor == _DEPENDABOT else ""

    @property
    def is_strangers_request(self) -> bool:
        """Whether anyone at all could have started this job with the secrets. A re-run needs write access."""
        is_stranger = self.pull is not None and self.pull.is_fork and not self.pull.by_insider
        return is_stranger and self.event_name == "pull_request_target" and not self.is_rerun


def write_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", f"{markdown}\n")


def write_outputs(outputs: Mapping[str, str]) -> None:
    """Sets the step's outputs. A line break would start another output, so no value may have one."""
    if broken := [name for name, value in outputs.items() if "\n" in value or "\r" in value]:
        raise BadInput(f"The output {broken[0]} would have a line break.")
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8", errors="replace") as file:
            file.write(text)


def _variable(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise BadInput(f"{name} is not set. This command runs in a GitHub Actions job.")
    return value


def _pull_event(name: str, repository: str, event: Any) -> PullEvent | None:
    if name in _PULL_EVENTS:
        pull = event["pull_request"]
        return PullEvent(
            address=PullAddress.parse(f"{repository}#{pull['number']}"),
            head_sha=pull["head"]["sha"],
            previous_sha=event.get("before", ""),
            # The head's repository is null once the fork has been deleted.
            is_fork=(pull["head"]["repo"] or {}).get("id") != pull["base"]["repo"]["id"],
            by_insider=pull["author_association"] in _INSIDERS,
        )
    is_merged = name == "push" and event["ref"] == f"refs/heads/{event['repository']['default_branch']}"
    if is_merged or name == "merge_group":
        return None
    # Passing here would give a pull request's commit a green check of the job's name, without a review.
    raise BadInput(
        f"A {name} event names no pull request to review."
        " Use pull_request, pull_request_target, merge_group, or push for the default branch alone."
    )
