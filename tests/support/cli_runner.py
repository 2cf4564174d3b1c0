"""Runs `wakeline` inside the test's process, which saves an interpreter's start for each command."""

import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest import mock

import pytest

from tests.support.local_platform import error_line
from wakeline_chassis import gc_tuning
from wakeline_cli.main import main


class _Terminal(io.BytesIO):
    def isatty(self):
        return True


class Shell:
    def __init__(self, platform, token=""):
        inherited = {name: value for name, value in platform.env.items() if not name.startswith("GITHUB_")}
        self.env = inherited | ({"WAKELINE_TOKEN": token} if token else {})

    @classmethod
    def of(cls, tenant, user="admin", role="operator"):
        return cls(tenant.platform, tenant.token(user, role))

    def __call__(self, command, *arguments, **variables):
        """`command` is split at spaces, and each of `arguments` is passed whole. Returns what it printed."""
        result = self.run(command, *arguments, **variables)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def json(self, command, *arguments, **variables):
        return json.loads(self(command, *arguments, "--json", **variables))

    def fails(self, exit_code, command, *arguments, **variables):
        return error_line(self.run(command, *arguments, **variables), exit_code)

    def run(self, command, *arguments, stdin=b"", on_terminal=False, **variables):
        """Runs a `wakeline` command. With `on_terminal`, stdin and stdout claim to be a terminal."""
        argv = ["wakeline", *command.split(), *map(str, arguments)]
        kind = _Terminal if on_terminal else io.BytesIO
        buffers = kind(stdin), kind(), io.BytesIO()
        keyboard, stdout, stderr = (io.TextIOWrapper(each, "utf-8", write_through=True) for each in buffers)
        with (
            mock.patch.dict(os.environ, self.env | variables, clear=True),
            mock.patch.multiple(sys, argv=argv, stdin=keyboard),
            mock.patch.object(gc_tuning, "before_imports"),
            redirect_stdout(stdout),
            redirect_stderr(stderr),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        printed = (stream.buffer.getvalue().decode() for stream in (stdout, stderr))
        return CompletedProcess(argv, ended.value.code or 0, *printed)
