"""The commands, with no platform running."""

import json
import os
import pty
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import grpc
import jwt
import pytest

import wakeline
from tests.support.local_platform import WAKELINE, Platform, error_line
from wakeline_cli.error_translation import to_cli_error
from wakeline_cli.errors import ExitCode
from wakeline_cli.local.credentials import Credentials
from wakeline_cli.local.home import Home


def test_version_prints_the_version(stopped):
    assert stopped.cli("--version", check=True).stdout == f"wakeline {version('wakeline')}\n"


def test_help_imports_no_server_code(stopped):
    result = stopped.cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}, check=True)

    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"grpc", "sqlalchemy", "asyncpg", "aio_pika", "pydantic", "rattler", "uvicorn"}
    assert "migrate" in result.stdout


@pytest.mark.parametrize(
    ("command", "variables", "exit_code", "expected_message"),
    [
        ("up --detatch", {}, 2, "--detach"),
        ("up --model gpt", {}, 2, "openai:NAME"),
        ("up --model openai:gpt", {}, 2, "needs OPENAI_API_KEY"),
        ("up --model anthropic:claude", {"OPENAI_API_KEY": "made-up"}, 2, "needs ANTHROPIC_API_KEY"),
        ("up --model openai:gpt", {"WAKELINE_AGENTS_FILE": "mine.toml"}, 2, "conflicts"),
        ("up", {"WAKELINE_AGENTS_FILE": "missing.toml"}, 2, "missing.toml: No such file"),
        ("up", {"WAKELINE_POSTGRES_URL": "mysql://me:hunter2@127.0.0.1"}, 2, "postgresql://"),
        ("up", {"WAKELINE_SERVER_SOURCE": "docker"}, 2, "auto, installed, conda-forge"),
        ("up --sandbox", {"PATH": ""}, 4, "needs git"),
        ("token --expires soon", {}, 2, "duration"),
        ("serve history", {}, 2, "session-history"),
        ("serve session-history", {}, 1, "WAKELINE_DATABASE_URL"),
        ("migrate", {}, 2, "Set WAKELINE_SESSION_HISTORY_OWNER_DATABASE_URL"),
        (
            "migrate runtime",
            {"WAKELINE_TRAJECTORY_OWNER_DATABASE_URL": "postgresql://"},
            2,
            "RUNTIME_OWNER_DATABASE_URL",
        ),
    ],
)
def test_bad_input_gets_one_line_before_anything_starts(stopped, command, variables, exit_code, expected_message):
    result = stopped.cli(*command.split(), env=variables)

    assert expected_message in error_line(result, exit_code)
    assert result.stderr.count("\n") == 1
    assert "hunter2" not in result.stderr
    assert not list(stopped.home.glob("logs/*"))


def test_an_unwritable_home_is_reported(tmp_path):
    (tmp_path / "file").touch()

    assert "Set WAKELINE_HOME" in error_line(Platform(tmp_path / "file" / "home").cli("up"), 2)


@pytest.mark.parametrize(
    ("code", "exit_code"),
    [
        (grpc.StatusCode.INVALID_ARGUMENT, ExitCode.BAD_INPUT),
        (grpc.StatusCode.NOT_FOUND, ExitCode.NOT_FOUND),
        (grpc.StatusCode.UNAVAILABLE, ExitCode.UNAVAILABLE),
        (grpc.StatusCode.UNAUTHENTICATED, ExitCode.DENIED),
        (grpc.StatusCode.INTERNAL, ExitCode.FAILED),
    ],
)
def test_a_services_error_has_a_fitting_exit_code(code, exit_code):
    failure = to_cli_error(wakeline.WakelineError("No luck.", code=code))

    assert (failure.message, failure.exit_code) == ("No luck.", exit_code)


def test_token_signs_whatever_it_is_given(stopped):
    result = stopped.cli("token", "--tenant", "", "--user", "", "--role", "wizard", "--expires", "2h")

    (issuer,) = json.loads(Credentials(Home(stopped.home)).issuers())
    (token,) = result.stdout.splitlines()
    claims = jwt.decode(token, Path(issuer["public_key_file"]).read_text(), ["ES256"], audience="wakeline")
    assert claims.pop("exp") == pytest.approx(time.time() + 7200, abs=300)
    assert claims == {"iss": "wakeline-local", "aud": "wakeline", "tenant": "", "sub": "", "role": "wizard"}


def test_status_and_down_create_nothing(stopped):
    status = stopped.cli("status", "--json")
    stopped.cli("down", "--purge", check=True)

    assert "not running" in error_line(status, 4)
    assert json.loads(status.stdout)["running"] is False
    assert not stopped.home.exists()


@pytest.mark.parametrize("on_path", [True, False])
def test_a_suggested_command_works_when_pasted(tmp_path, on_path):
    platform = Platform(tmp_path / "it's a [home]")
    path = {"PATH": f"{Path(WAKELINE).parent}:/usr/bin:/bin" if on_path else "/usr/bin:/bin"}
    suggested = error_line(platform.cli("status", env=path), 4).partition("with: ")[2].removesuffix(" up")

    pasted = subprocess.run(["sh", "-c", f"{suggested} status --json"], env=path, capture_output=True, cwd="/")

    assert json.loads(pasted.stdout)["home"] == str(platform.home)
    assert suggested.endswith(" wakeline") == on_path


def test_purge_asks_first(stopped):
    def answer(text):
        keyboard, terminal = pty.openpty()
        try:
            os.write(keyboard, text)
            return stopped.cli("down", "--purge", stdin=terminal)
        finally:
            os.close(keyboard)
            os.close(terminal)

    stopped.token()

    assert "--yes" in error_line(stopped.cli("down", "--purge"), 2)
    assert answer(b"n\n").returncode == 1
    assert stopped.home.exists()
    assert answer(b"y\n").returncode == 0
    assert not stopped.home.exists()


def test_purge_keeps_the_users_own_files_and_permissions(stopped):
    (stopped.home / "logs").mkdir(parents=True)
    stopped.home.chmod(0o750)
    mine = [stopped.home / "agents.toml", stopped.home / "logs" / "mine.log"]
    for path in mine:
        path.touch()
    stopped.token()

    stopped.cli("down", "--purge", "--yes", check=True)

    assert sorted(stopped.home.rglob("*")) == sorted([*mine, stopped.home / "logs"])
    assert stopped.home.stat().st_mode & 0o777 == 0o750


def test_the_module_runs_like_the_script():
    output = subprocess.check_output([sys.executable, "-m", "wakeline_cli", "--version"], text=True)

    assert output.startswith("wakeline ")
