"""Rules that every command must follow. A new command is checked automatically, and no platform is needed."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
import typer

from tests.cli.walk_commands import COMMANDS, NODES, arguments_of, parsed
from tests.support.cli_runner import Shell
from tests.support.local_platform import WAKELINE
from wakeline_cli.errors import ExitCode

ROOT = Path(__file__).parents[2]


@pytest.fixture
def shell(stopped):
    return Shell(stopped)


def options_of(command):
    return {name: each for each in command.params for name in each.opts if each.param_type_name == "option"}


def test_every_help_has_examples_that_parse(shell):
    for path in NODES:
        block = shell(path, "--help").partition("\nExamples:\n")[2].partition("\n\n")[0]
        examples = [arguments_of(line) for line in block.splitlines() if "--help" not in line]
        assert examples, f"`{path}` has no example"
        for arguments in examples:
            assert parsed(arguments)[0].startswith(path), arguments


def test_every_help_explains_each_parameter_and_fits_the_screen(shell):
    for path, command in NODES.items():
        assert all(each.help for each in command.params), path
        prose = shell(path, "-h", COLUMNS="80").partition("\nExamples:\n")[0]
        assert max(len(line) for line in prose.splitlines() if not line.startswith("Usage:")) <= 80, path
        assert all(name in prose for name, each in options_of(command).items() if not each.hidden), path


def test_no_help_and_no_completion_loads_server_code():
    script = f"""
import contextlib, io, json, os, sys
from wakeline_cli.main import main
for path in [*{list(NODES)}, None]:
    sys.argv = ["wakeline", *(path or "").split(), "--help"]
    if path is None:
        os.environ.update(_WAKELINE_COMPLETE="complete_bash", COMP_WORDS="wakeline runs ", COMP_CWORD="2")
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        main()
    assert ("export" if path is None else "Usage:") in printed.getvalue()
print(json.dumps(list(sys.modules)))
"""
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    packages = {name.partition(".")[0] for name in loaded} - set(sys.stdlib_module_names)
    ours = {name for name in packages if name.startswith("wakeline")}
    assert ours == {"wakeline", "wakeline_cli", "wakeline_chassis", "wakeline_wording"}
    assert {name.removeprefix("wakeline_chassis.") for name in loaded if name.startswith("wakeline_chassis.")} == {
        "gc_tuning",
        "services",
        "identity",
        "identity.local_operator",
    }
    assert not packages & {"grpc", "sqlalchemy", "asyncpg", "aio_pika", "pydantic", "starlette", "httpx", "rich"}
    assert not [name for name in loaded if re.match(r"google\.protobuf|wakeline_cli\.(local|embedded|host)", name)]


def test_every_command_takes_json():
    # One prints a shell's script, and the other only its log, which is JSON already.
    assert {path for path, command in COMMANDS.items() if "--json" not in options_of(command)} == {
        "completion",
        "serve",
    }


def test_an_option_is_spelt_the_same_everywhere():
    forms = defaultdict(set)
    for path, command in COMMANDS.items():
        for name, option in options_of(command).items():
            assert re.fullmatch(r"-[a-z]|--[a-z]+(-[a-z]+)*", name), (path, name)
            forms[name].add((*option.opts, option.is_flag, option.default if name == "--limit" else None))
    shared = ("--json", "--csv", "--yes", "--limit", "--last", "--full", "--service", "--connection", "--status")
    assert {name: len(forms[name]) for name in shared} == dict.fromkeys(shared, 1)


def test_no_command_takes_an_empty_or_undecodable_name(shell):
    """An unset shell variable must not turn a filter off, or choose the default."""
    lenient = {"token"}  # It signs whatever it is given.
    accepted = []
    for path, command in COMMANDS.items():
        example = arguments_of(shell(path, "--help").partition("\nExamples:\n")[2].splitlines()[0])
        for name, option in options_of(command).items():
            if option.is_flag or option.type_descriptor.annotation in (Path, list[Path]) or path in lenient:
                continue
            for bad in ("", "\udcff"):
                try:
                    parsed([*example, f"{name}={bad}"])
                    accepted.append((path, name))
                except typer.BadParameter:
                    pass
    assert accepted == []


def test_fast_validation_gives_the_same_result_as_typer():
    def outcome(process, *arguments):
        try:
            return process(*arguments)
        except typer.BadParameter as refusal:
            return refusal.message

    for command in (COMMANDS["reviews list"], COMMANDS["logs"]):
        context = command.make_context("any", [])
        for each in (each for each in command.params if not getattr(each, "is_flag", False)):
            for value in ("0", "7", "007", "-1", "100001", "1.0", "٣", "open", "Open", "", "\udcff"):
                given = (value,) if each.nargs == -1 else value
                theirs = outcome(type(each).__base__.process_value, each, context, given)
                assert outcome(each.process_value, context, given) == theirs


def test_every_command_that_is_named_anywhere_exists():
    """Checks the commands named in the docs, and those that the command line and the console suggest."""
    files = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    files += [
        path for kind in ("py", "html") for top in ("libs", "services") for path in ROOT.glob(f"{top}/**/*.{kind}")
    ]
    for file in files:
        for words in re.findall(
            r"(?:`wakeline|<code>wakeline|\{invocation\(\)\})((?: [a-z][a-z-]*)+)", file.read_text()
        ):
            path = ""
            for word in words.split():
                path = path if path in COMMANDS else f"{path} {word}".strip()
                assert path in NODES, f"{file}: wakeline{words}"


def test_the_guide_names_every_command_and_exit_code(shell):
    guide = (ROOT / "docs/command-line.md").read_text()
    assert [path for path in NODES if path and " " not in path and f"`{path}" not in guide] == []
    assert [int(code) for code in re.findall(r"^\| (\d+) \|", guide, re.MULTILINE)] == list(ExitCode)
    assert "3 not found" in shell("--help")


def test_a_plural_lists_and_another_group_shows_its_help(shell):
    assert parsed(["runs"])[0] == parsed(["runs", "--json"])[0] == "runs list"
    assert shell("github") == shell("github --help")
    assert "Did you mean 'runs'? See: wakeline --help" in shell.fails(2, "rnus")
    assert shell.fails(2, "why").endswith("See: wakeline why --help")


def test_every_command_and_option_is_completed(shell):
    def offered(line):
        words = {"COMP_WORDS": f"wakeline {line}", "COMP_CWORD": str(len(f"wakeline {line}.".split()) - 1)}
        return set(shell("", _WAKELINE_COMPLETE="complete_bash", **words).split())

    for path, command in NODES.items():
        if path in COMMANDS:
            assert offered(f"{path} -") >= {name for name, each in options_of(command).items() if not each.hidden}
        else:
            assert offered(f"{path} ") == set(command.list_commands(None))
    assert offered("reviews list --status c") == {"completed", "cancelled"}
    assert offered("runs list --status ab") == {"abandoned"}
    assert offered("logs r") == {"runtime", "rabbitmq"}


@pytest.mark.parametrize(
    ("name", "script"),
    [
        (
            "bash",
            'eval "$0"; COMP_WORDS=(wakeline sessions fo) COMP_CWORD=2; _wakeline_completion wakeline; echo $COMPREPLY',
        ),
        (
            "zsh",
            'compdef() {}; _arguments() { echo $@ }; eval "$0"; '
            "words=(wakeline sessions fo) CURRENT=3; _wakeline_completion",
        ),
        ("fish", 'eval $argv; complete --do-complete "wakeline sessions fo"'),
    ],
    ids=["bash", "zsh", "fish"],
)
def test_a_real_shell_completes(shell, name, script):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    env = shell.env | {"PATH": f"{Path(WAKELINE).parent}{os.pathsep}{os.environ['PATH']}"}
    assert "fork" in subprocess.check_output([name, "-c", script, shell("completion", name)], env=env, text=True)
