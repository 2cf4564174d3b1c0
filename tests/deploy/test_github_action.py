"""The GitHub Action: its lint, and its own scripts run as a runner would run them, against the sandbox."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.git_repositories import Repository
from tests.support.workflow_job import WorkflowJob, read_outputs, workflow_commands
from wakeline_cli.embedded.binaries import Package, Source, download
from wakeline_cli.errors import CliError
from wakeline_sandbox.changes import snapshot

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "deploy/action"
ACTION = yaml.safe_load((FOLDER / "action.yml").read_text())
STEPS = ACTION["runs"]["steps"]
EXAMPLE = (FOLDER / "example-workflow.yml").read_text()
KEY = "made-up-key-of-a-model-provider"
# What a runner's owner may have set so that packages can be installed.
PACKAGE_SETTINGS = re.compile(r"PATH|HOME|(PIP|UV|SSL|CONDA|RATTLER)_\w+|\w*_CA_BUNDLE|(?i:\w+_proxy)")


@pytest.fixture(scope="module")
def actionlint():
    """The command that runs actionlint, with shellcheck for the scripts."""
    try:
        linter, shellcheck = (
            asyncio.run(download(Package(name, name, version, ""), Source.CONDA_FORGE, print)) / "bin" / name
            for name, version in (("actionlint", "1"), ("shellcheck", "0"))
        )
    except CliError as error:
        pytest.skip(error.message)
    return [linter, "-no-color", "-shellcheck", shellcheck]


def test_actionlint_accepts_the_action_and_its_example(actionlint, tmp_path):
    """actionlint reads a local action's inputs but not its steps, so those are also linted as a workflow's."""
    (tmp_path / ".git").mkdir()
    shutil.copytree(FOLDER, tmp_path / "action")
    workflows = tmp_path / ".github/workflows"
    workflows.mkdir(parents=True)
    example = EXAMPLE.replace("OWNER/wakeline/deploy/action@COMMIT", "./action")
    (workflows / "example.yml").write_text(example)
    outputs = {name: output["value"] for name, output in ACTION["outputs"].items()}
    steps_as_workflow = {
        "on": {"workflow_call": {"inputs": {name: {"type": "string"} for name in ACTION["inputs"]}}},
        "jobs": {"action": {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": STEPS}},
    }
    (workflows / "steps.yml").write_text(yaml.safe_dump(steps_as_workflow, width=1000))

    def lint():
        return subprocess.run(actionlint, cwd=tmp_path, capture_output=True, text=True)

    assert (linted := lint()).returncode == 0, linted.stdout + linted.stderr
    (workflows / "example.yml").write_text(example.replace("api-key", "key"))
    assert 'input "key" is not defined' in lint().stdout


def test_no_script_is_interpolated_or_runs_in_the_workspace_and_only_the_review_gets_secrets():
    for step in STEPS:
        if "run" in step:
            assert "${{" not in step["run"]
            assert step["working-directory"] == "${{ runner.temp }}"
        else:
            assert re.fullmatch(r"actions/(setup-python|cache/\w+|upload-artifact)@[0-9a-f]{40}", step["uses"])
        assert bool(re.search(r"github\.token|inputs\.api-key", str(step))) == (step.get("id") == "review")
    assert "github.event" not in str(STEPS)


def test_the_guide_shows_the_example_and_names_every_input_and_output():
    guide = (ROOT / "docs/github-action.md").read_text()
    assert EXAMPLE in guide
    assert [name for name in (*ACTION["inputs"], *ACTION["outputs"]) if f"`{name}`" not in guide] == []


class Runner:
    """Runs the action's scripts. It stands in for GitHub's own actions, with folders as the cache and the artifacts."""

    def __init__(self, folder):
        self.temp, self.workspace, self.caches, self.artifacts = (
            folder / name for name in ("temp", "workspace", "caches", "artifacts")
        )
        self.workspace.mkdir()

    def run(self, job, inputs, **variables):
        """Returns the exit code and the log of each script that ran, by the step's id."""
        shutil.rmtree(self.temp, ignore_errors=True)
        self.temp.mkdir()
        self._context = {f"inputs.{name}": each.get("default", "") for name, each in ACTION["inputs"].items()}
        self._context |= {f"inputs.{name}": value for name, value in inputs.items()}
        self._context |= {"github.token": job.token, "github.server_url": job.variables["GITHUB_SERVER_URL"]}
        self._context["runner.temp"] = str(self.temp)
        variables |= {name: value for name, value in os.environ.items() if PACKAGE_SETTINGS.fullmatch(name)}
        variables |= job.variables | {"GITHUB_ACTION_PATH": str(FOLDER), "GITHUB_WORKSPACE": str(self.workspace)}
        variables["RUNNER_TEMP"] = str(self.temp)
        ran = {}
        for step in STEPS:
            name = step.get("id")
            if not self._holds(step.get("if", "True"), has_failed=any(each.returncode for each in ran.values())):
                self._context[f"steps.{name}.outcome"] = "skipped"
            elif "uses" in step:
                self._set_outputs(name, self._use(step["uses"].partition("@")[0], self._expand(step["with"])))
            else:
                ran[name] = self._script(step, variables, job.folder / f"{name}.output")
                self._set_outputs(name, read_outputs(job.folder / f"{name}.output"))
        self.outputs = self._expand({name: each["value"] for name, each in ACTION["outputs"].items()})
        return ran

    def _script(self, step, variables, output):
        output.touch()
        variables = variables | self._expand(step.get("env", {})) | {"GITHUB_OUTPUT": str(output)}
        folder = self._expand({"": step.get("working-directory", str(self.workspace))})[""]
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        return subprocess.run(
            shell, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def _use(self, action, given):
        if action == "actions/setup-python":
            return {"python-path": str(Path(sys.executable).resolve())}
        if action == "actions/upload-artifact":
            (self.artifacts / given["name"]).mkdir(parents=True)
            shutil.copy(given["path"], self.artifacts / given["name"])
            return {}
        # The other path is shared with the rest of this machine.
        path, saved = given["path"].splitlines()[0], self.caches / given["key"]
        source, target = (path, saved) if action == "actions/cache/save" else (saved, path)
        if is_hit := Path(source).exists():
            shutil.copytree(source, target, symlinks=True, copy_function=os.link)
        return {"cache-hit": str(is_hit).lower()}

    def _set_outputs(self, step, outputs):
        self._context |= {f"steps.{step}.outputs.{name}": value for name, value in outputs.items()}

    def _expand(self, texts):
        def expand(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: self._context.get(found[1], ""), str(text))

        return {name: expand(text) for name, text in texts.items()}

    def _holds(self, condition, has_failed):
        if has_failed and not re.search(r"always\(\)|cancelled\(\)", condition):
            return False
        python = re.sub(
            r"\b(steps|github)\.[\w.-]+(?<!\.com)\b", lambda each: repr(self._context.get(each[0], "")), condition
        )
        for theirs, ours in (("!cancelled()", "True"), ("always()", "True"), ("&&", "and"), ("||", "or")):
            python = python.replace(theirs, ours)
        return eval(python, {"endsWith": str.endswith})  # noqa: S307


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_actions_own_steps_review_once_and_leave_no_secret(tenant, tmp_path):
    """Installs Wakeline, and starts one platform. The shared platform's sandbox is GitHub and the model."""
    sandbox, runner, trap = tenant.sandbox, Runner(tmp_path), tmp_path / "was-run"
    repository = Repository(tmp_path / "project")
    repository.commit({"app.py": "x = 1\n"})
    repository.branch("change")
    repository.commit({"app.py": "x = 1\nprint(wrong)\n", "vendor/copy.py": "print(ignored)\n"})
    tenant.installation_id = sandbox.install()
    pull = tenant.open(snapshot(repository.path), deliver=False)
    for name in ("venv", "pip", "sitecustomize", "wakeline_cli", "json", "typer"):
        (runner.workspace / f"{name}.py").write_text(f"open({str(trap)!r}, 'w')")
    (runner.workspace / "uv.toml").write_text("not TOML")
    inputs = {
        "model": "openai:stand-in,context_tokens=128000",
        "api-key": KEY,
        "fail-on": "error",
        "policy": f'ignored_paths = ["vendor/"]\ninstructions = "It\'s $(touch {trap}) *"\n',
    }
    variables = {
        "OPENAI_BASE_URL": sandbox.app().api_url.replace("/api/v3", "/v1"),
        "PYTHONPATH": str(runner.workspace),
        "WAKELINE_WRITE_INTERVAL_SECONDS": "0",
    }

    job = WorkflowJob(sandbox, pull, tmp_path / "first", title=f"$(touch {trap})\n::error::title")
    ran = runner.run(job, inputs, **variables)

    logs = [each.stdout for each in ran.values()]
    assert {name: each.returncode for name, each in ran.items()} == {
        "plan": 0,
        "install": 0,
        "review": 6,
        "clean": 0,
    }, logs
    published = sandbox.published(pull)
    assert [(each.path, each.line) for each in published.reviews[0].comments] == [("app.py", 2)]
    assert (len(published.comments), [check.conclusion for check in published.checks]) == (1, ["failure"])
    assert [each.name for each in workflow_commands(*logs)] == ["error"]
    assert runner.outputs.items() >= {"complete": "true", "score": "2", "findings": "1"}.items()
    (record,) = runner.artifacts.glob(f"wakeline-{runner.outputs['run-id']}/*")
    assert f"--name {record.parent.name}\nwakeline runs import {record.name}\n" in job.summary
    assert not list(runner.temp.glob("*/home/local-platform"))
    secrets = ["-e", KEY, "-e", job.token]
    assert subprocess.run(["grep", "-rlF", *secrets, runner.caches, runner.artifacts, runner.temp]).returncode == 1
    assert not any(secret in text for secret in (KEY, job.token) for text in (*logs, job.summary))

    calls = len(sandbox.model_exchanges())
    again = runner.run(WorkflowJob(sandbox, pull, tmp_path / "again"), inputs, **variables)

    assert {name: each.returncode for name, each in again.items()} == {"plan": 0, "review": 6, "clean": 0}
    assert "Starting Wakeline" not in again["review"].stdout
    assert (sandbox.published(pull), len(sandbox.model_exchanges())) == (published, calls)
    assert not trap.exists()
