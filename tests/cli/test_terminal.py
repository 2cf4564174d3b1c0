"""Colour, pipes, progress and tables."""

import io
import os
import pty
import re
import select
import subprocess
import sys
import unicodedata
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from rich.cells import cell_len

from tests.support.cli_runner import Shell
from tests.support.local_platform import WAKELINE
from tests.support.waiting import eventually
from wakeline_cli import terminal
from wakeline_cli.views.table import table

NOW = f"{datetime.now(UTC).year}-03-01 09:30:15 UTC"
ROWS = [
    ("0123456789abcdef0123456789abcdef", NOW, "7", "日本語 and a few more words to wrap"),
    ("012345678fffffff0123456789abcdef", NOW, "1,200", "two\nlines"),
    ("chosen-by-a-user", NOW, "unknown", ""),
]


@contextmanager
def on_a_terminal(monkeypatch, *streams):
    """Gives a function that returns all that has been shown."""
    screen, device = pty.openpty()
    shown = bytearray()

    def read():
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 65536))
        return shown.decode().replace("\r\n", "\n")

    with os.fdopen(device, "w") as file, os.fdopen(screen, "rb"), monkeypatch.context() as patch:
        patch.setenv("TERM", "xterm")
        for name in streams:
            patch.setattr(sys, name, file)
        yield read


@pytest.mark.parametrize(
    ("on_terminal", "variables", "coloured"),
    [(True, {}, True), (True, {"NO_COLOR": "1"}, False), (True, {"TERM": "dumb"}, False), (False, {}, False)],
)
def test_colour_is_only_for_a_terminal_that_wants_it(stopped, on_terminal, variables, coloured):
    for command in ("--help", "doctor"):
        ran = Shell(stopped).run(
            command, on_terminal=on_terminal, **{"TERM": "xterm", "NO_COLOR": "", "PATH": ""} | variables
        )
        assert ("\x1b[" in ran.stdout) == coloured
        assert "\x1b" not in ran.stderr


def test_no_control_and_no_bidi_mark_is_printed(capsys):
    every = "".join(map(chr, range(0x10000)))
    terminal.stdout.print(every, (every, "red"))
    terminal.error(every)
    terminal.print_json(every)
    printed = set("".join(capsys.readouterr()))
    assert {each for each in printed if unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp")} == {"\t", "\n"}
    explicit = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
    assert not [each for each in printed if unicodedata.bidirectional(each) in explicit or each in "\u200e\u200f\u061c"]
    assert {"é", "א", "日", "\u200d"} <= printed


@pytest.mark.parametrize("command", ["--help", "logs runtime --last 9999"])
def test_a_closed_pipe_ends_it_quietly(stopped, command):
    (stopped.home / "logs").mkdir(parents=True)
    (stopped.home / "logs/runtime.log").write_text("A line.\n" * 9999)
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        env = stopped.env | {"PYTHONUNBUFFERED": ""}
        ran = subprocess.run([WAKELINE, *command.split()], env=env, stdout=pipe, stderr=subprocess.PIPE)
    assert (ran.returncode, ran.stderr) == (141, b"")


def test_slow_work_shows_progress_and_then_wipes_it(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    with on_a_terminal(monkeypatch, "stdout", "stderr") as shown:
        with terminal.spinner("Reading"):
            eventually(lambda: "Reading (" in shown())
            with terminal.spinner("[red]Step \x1b2"):
                eventually(lambda: "[red]Step \N{REPLACEMENT CHARACTER}2 (" in shown())
            terminal.stdout.print("Data")
        eventually(lambda: "\x1b[2KData\n" in shown())
        # The only escape sequences hide and show the cursor, move it up and erase a line.
        assert "\x1b" not in re.sub(r"\x1b\[(\?25[lh]|1A|2K)", "", shown())


def test_a_pipe_gets_no_animation(monkeypatch):
    def animates():
        before = set(terminal.threading.enumerate())
        with terminal.spinner("Reading"):
            return bool(set(terminal.threading.enumerate()) - before)

    reading, writing = os.pipe()
    with on_a_terminal(monkeypatch, "stdout", "stderr"), os.fdopen(reading), os.fdopen(writing, "w") as pipe:
        assert animates()
        for name, stream in (("stdout", pipe), ("stderr", io.StringIO())):
            with monkeypatch.context() as patch:
                patch.setattr(sys, name, stream)
                assert not animates()


def test_in_a_pipe_a_row_is_one_whole_line(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    table(("RUN", "STARTED", "TOKENS", "ABOUT"), ROWS)
    assert capsys.readouterr().out.splitlines()[1:] == [
        f"0123456789abcdef0123456789abcdef  {NOW}        7  日本語 and a few more words to wrap",
        f"012345678fffffff0123456789abcdef  {NOW}    1,200  two lines",
        f"chosen-by-a-user                  {NOW}  unknown  -",
    ]


@pytest.mark.parametrize("columns", [120, 80, 50])
def test_a_table_fits_the_terminal_and_loses_no_word(monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("NO_COLOR", "1")
    with on_a_terminal(monkeypatch, "stdout") as shown:
        table(("RUN", "STARTED", "TOKENS", "ABOUT"), ROWS)
        lines = eventually(lambda: "unknown" in shown() and shown()).splitlines()
    words = " ".join(lines).split()
    assert max(map(cell_len, lines)) <= columns
    assert {*ROWS[0][3].split(), "chosen-by-a-user", "1,200"} <= set(words)
    assert [word for word in words if word.startswith("0123")] == [
        row[0][: 10 if columns in (80, 50) else None] for row in ROWS[:2]
    ]


def test_on_a_very_narrow_terminal_a_row_is_a_block(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("NO_COLOR", "1")
    with on_a_terminal(monkeypatch, "stdout") as shown:
        table(("RUN", "STARTED", "TOKENS", "ABOUT"), ROWS)
        eventually(lambda: f"\n\nRUN      {ROWS[1][0]}\nSTARTED  {NOW}\nTOKENS   1,200\n" in shown())


@pytest.mark.parametrize("is_terminal", [True, False])
def test_numbers_align_right_except_in_the_first_column(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(terminal.Stream, "is_terminal", is_terminal)
    table(("REVISION", "COUNT"), [(3, 7)])
    assert capsys.readouterr().out.splitlines()[1] == "3             7"


@pytest.mark.parametrize("count", [3, 20_000])
def test_a_table_of_any_length_prints_markup_as_text(monkeypatch, capsys, count):
    monkeypatch.setattr(terminal.Stream, "is_terminal", True)
    monkeypatch.setenv("NO_COLOR", "1")
    table(("RUN", "ABOUT"), [("a", "[red]:smile:\x1b[2J")] * count)
    assert capsys.readouterr().out.splitlines()[1:] == ["a    [red]:smile:\ufffd[2J"] * count
