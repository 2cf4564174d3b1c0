"""What GitHub's runner gives a job for a sandbox pull request, and how the runner reads what the job leaves."""

import json
import re
from collections import namedtuple
from urllib.parse import unquote

import httpx

WRITE_ACCESS = {"contents": "read", "issues": "read", "pull_requests": "write", "checks": "write"}
READ_ACCESS = dict.fromkeys(WRITE_ACCESS, "read")
WORKFLOW_RUN = "4242"

Command = namedtuple("Command", "name properties message")


class WorkflowJob:
    """One job, started by an event on the pull request as it is now. `pull_fields` replace those of the event."""

    def __init__(self, sandbox, pull, folder, event="pull_request", permissions=WRITE_ACCESS, **pull_fields):
        folder.mkdir()
        self.folder, self.api_url = folder, sandbox.app().api_url
        self.token = sandbox.job_token(pull.repository_id, **permissions)
        self._repository = f"{self.api_url}/repos/{pull.repository}"
        found = self.github("GET", f"/pulls/{pull.number}").json()
        payload = {"action": "opened", "number": pull.number, "repository": found["base"]["repo"]}
        if pull_fields.pop("fork", False):
            found["head"]["repo"] = {"id": 1, "full_name": "stranger/fork", "fork": True}
            found["author_association"] = "FIRST_TIME_CONTRIBUTOR"
        self.write_event(payload | {"pull_request": found | pull_fields})
        self.variables = {
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTOR": found["user"]["login"],
            "GITHUB_API_URL": self.api_url,
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_OUTPUT": str(folder / "output"),
            "GITHUB_REPOSITORY": pull.repository,
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_RUN_ID": WORKFLOW_RUN,
            "GITHUB_SERVER_URL": "https://github.com",
            "GITHUB_STEP_SUMMARY": str(folder / "summary"),
            "RUNNER_ARCH": "X64",
        }

    def write_event(self, payload):
        (self.folder / "event.json").write_text(json.dumps(payload))

    def github(self, method, path, **options):
        headers = {"authorization": f"Bearer {self.token}", "x-github-api-version": "2022-11-28"}
        return httpx.request(method, self._repository + path, headers=headers, trust_env=False, timeout=60, **options)

    @property
    def summary(self):
        return (self.folder / "summary").read_text()

    @property
    def outputs(self):
        return read_outputs(self.folder / "output")


def read_outputs(path):
    return dict(line.split("=", 1) for line in path.read_text().splitlines())


def workflow_commands(*logs):
    """Returns every line that the runner could take for a command: `::NAME` at its start, or `##[NAME` anywhere."""
    found = []
    for line in re.split(r"\r\n|\r|\n", "\n".join(logs)):
        if command := re.match(r"\s*::([\w-]+) ?(.*?)::(.*)", line):
            pairs = (each.split("=", 1) for each in command[2].split(",") if each)
            found.append(Command(command[1], {name: unquote(value) for name, value in pairs}, unquote(command[3])))
        elif command := re.search(r"##\[([\w-]+)", line):
            found.append(Command(command[1], {}, line))
    return found
