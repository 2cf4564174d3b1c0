import asyncio
import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import uuid

import psutil
import pytest
import uvloop

from tests.support.executors import bubblewrap_or_skip, working_in
from tests.support.waiting import eventually
from wakeline_runtime.config.agents_schema import Confinement
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation import subprocess as runtime_subprocess
from wakeline_runtime.isolation.bubblewrap import Bubblewrap
from wakeline_runtime.isolation.executors import Local, choose_executor
from wakeline_runtime.isolation.interface import Command


@pytest.fixture
def sandbox():
    return bubblewrap_or_skip()


@pytest.fixture(params=["bubblewrap", "local"])
def each(request):
    if request.param == "bubblewrap":
        return request.getfixturevalue("sandbox")
    return Local(adopts_orphans=request.param == "local")


also_as_on_macos = pytest.mark.parametrize("each", ["bubblewrap", "local", "as on macOS"], indirect=True)


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def shell(workspace):
    def command(script, confinement=None, **fields):
        return Command(["sh", "-c", script], workspace, confinement or Confinement(), **fields)

    return command


async def output(executor, command):
    async with executor.start(command) as process:
        return (await process.stdout.read()).decode()


def test_local_processes_need_the_setting_and_a_missing_bwrap_is_not_replaced(monkeypatch, tmp_path):
    with pytest.raises(TurnFailed, match="WAKELINE_ALLOW_LOCAL_PROCESSES") as refused:
        choose_executor("local", allow_local=False)
    assert refused.value.reason == "LOCAL_PROCESSES_NOT_ALLOWED"
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(TurnFailed, match="bwrap") as missing:
        choose_executor("bubblewrap", allow_local=True)
    assert missing.value.reason == "EXECUTOR_UNAVAILABLE"


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_streams_and_exit_code(each, shell, run):
    async def converse():
        async with each.start(shell("cat; echo oops >/dev/stderr; exit 3")) as process:
            process.stdin.write(b"x" * 300_000)
            process.stdin.close()
            assert await process.stdout.read() == b"x" * 300_000
            assert await process.wait() == 3
        assert process.stderr_tail == "oops\n"
        async with each.start(shell("exec sleep 600")) as deaf:
            deaf.stdin.write(b"x" * 300_000)
        async with each.start(shell("exit 0")) as gone:
            await gone.wait()
            await gone.end(5)
            with pytest.raises((ConnectionError, RuntimeError)):
                await write(gone)

    async def write(process):
        process.stdin.write(b"x" * 300_000)
        await process.stdin.drain()

    run(converse())
    before = psutil.Process().num_fds()
    run(converse())
    assert psutil.Process().num_fds() <= before


async def test_a_signal_is_an_exit_code_and_stderr_can_be_merged(each, shell):
    async with each.start(shell("echo a; echo b >&2; kill -USR1 $$", merges_stderr=True)) as process:
        assert await process.wait() == 128 + signal.SIGUSR1
        assert (await process.stdout.read(), process.stderr_tail) == (b"a\nb\n", "")


async def test_exit_is_reported_while_a_descendant_still_runs(each, shell, workspace):
    async with each.start(shell("sleep 600 >/dev/null & exit 4")) as process:
        assert await process.wait() == 4
        assert await process.stdout.read() == b""
    assert not working_in(workspace)


async def test_a_flood_on_stderr_blocks_nothing(each, shell):
    async with each.start(shell("yes | head -c 1048576 >&2; printf END >&2; echo answer; read _")) as process:
        assert await process.stdout.readline() == b"answer\n"
        assert len(process.stderr_tail) == 4096
        assert process.stderr_tail.endswith("y\nEND")


async def test_the_environment_is_allow_listed(each, workspace, monkeypatch):
    monkeypatch.setenv("WAKELINE_MARKER", "marker")
    printed = await output(each, Command(["env"], workspace, Confinement(), env={"GIVEN": "a b=c"}))
    variables = dict(line.split("=", 1) for line in printed.splitlines())
    assert variables["GIVEN"] == "a b=c"
    assert set(variables) - {"PWD", "SHLVL", "_"} == {"PATH", "HOME", "LANG", "GIVEN"}


async def test_no_value_of_the_environment_is_on_a_command_line(each, shell):
    secret = uuid.uuid4().hex
    async with each.start(shell("echo $KEY; read _", env={"KEY": secret})) as process:
        assert await process.stdout.readline() == f"{secret}\n".encode()
        assert not [child for child in psutil.Process().children(recursive=True) if secret in str(child.cmdline())]


async def test_home_persists_only_if_the_caller_supplies_it(each, shell, tmp_path):
    (home := tmp_path / "home").mkdir()
    script = 'ls "$HOME"; touch "$HOME/kept"'
    assert [await output(each, shell(script, home=home)) for _ in range(2)] == ["", "kept\n"]
    assert [await output(each, shell(script)) for _ in range(2)] == ["", ""]


STUBBORN = """
trap '' TERM
sh -c 'perl -MPOSIX -e "setsid; syswrite STDOUT, qq(ready\\n); sleep 600"; :' &
wait
"""


@also_as_on_macos
async def test_no_descendant_survives_the_grace_period(each, shell, workspace):
    async with each.start(shell(STUBBORN)) as process:
        await process.stdout.readline()
        assert len(working_in(workspace)) >= 3
        await process.end(0.1)
        assert not working_in(workspace)
        assert await process.wait() == 128 + signal.SIGKILL


@also_as_on_macos
async def test_a_descendant_gets_sigterm_and_its_grace_though_its_launcher_dies(each, shell, workspace):
    (workspace / "agent").write_text(
        "trap 'read word; echo $word >saved; exit' TERM; sh -c 'echo ready; exec sleep 600' & wait",
    )
    async with each.start(shell("sh -c 'sh agent; :'; :")) as process:
        await process.stdout.readline()
        ending = asyncio.create_task(process.end(600))
        assert await process.wait() == 128 + signal.SIGTERM
        process.stdin.write(b"goodbye\n")
        await ending
    assert (workspace / "saved").read_text() == "goodbye\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands an orphan to its ancestor")
async def test_cancelling_kills_even_a_daemon(each, shell, workspace):
    is_ready = asyncio.Event()

    async def run():
        async with each.start(shell("(setsid sh -c 'echo ready; exec sleep 600' &)")) as process:
            await process.stdout.readline()
            await process.wait()
            is_ready.set()
            await asyncio.Future()

    task = asyncio.create_task(run())
    await is_ready.wait()
    assert working_in(workspace)
    while not task.done():
        task.cancel()
        await asyncio.sleep(0)
    assert not working_in(workspace)


RUNTIME = """
import asyncio, pathlib, sys
from wakeline_runtime.isolation.interface import Command
from wakeline_runtime.config.agents_schema import Confinement
from wakeline_runtime.isolation.executors import choose_executor

async def main(name, folder, script):
    command = Command(["sh", "-c", script], pathlib.Path(folder), Confinement(), home=pathlib.Path(folder))
    async with choose_executor(name, allow_local=True).start(command) as process:
        print(await process.stdout.readline(), flush=True)
        await process.wait()

asyncio.run(main(*sys.argv[1:]))
"""


def test_nothing_survives_a_killed_runtime(each, workspace):
    name = type(each).__name__.lower()
    with subprocess.Popen(
        [sys.executable, "-c", RUNTIME, name, workspace, STUBBORN], stdout=subprocess.PIPE
    ) as runtime:
        runtime.stdout.readline()
        running = working_in(workspace)
        runtime.kill()
    assert len(running) >= 3
    eventually(lambda: not working_in(workspace))


async def test_killing_the_subreaper_kills_the_command(each, shell, workspace):
    others = psutil.Process().children()
    async with each.start(shell("sleep 600 & echo ready; wait")) as process:
        await process.stdout.readline()
        (subreaper,) = set(psutil.Process().children()) - set(others)
        subreaper.kill()
        assert await process.wait() == 128 + signal.SIGKILL
        eventually(lambda: not working_in(workspace))


@pytest.mark.parametrize(
    ("argv", "reason"),
    [
        (["no-such-program"], "COMMAND_NOT_FOUND"),
        (["./no-such-program"], "COMMAND_NOT_FOUND"),
        (["./notes"], "COMMAND_NOT_STARTED"),
        (["echo", "a\0b"], "COMMAND_NOT_STARTED"),
        ([], "COMMAND_NOT_STARTED"),
        (["echo", "x" * 2**22], "COMMAND_NOT_STARTED"),
    ],
)
async def test_a_command_that_cannot_start_gets_a_specific_error(each, workspace, argv, reason):
    (workspace / "notes").write_text("Not a program.")
    with pytest.raises(TurnFailed) as failure:
        await output(each, Command(argv, workspace, Confinement()))
    assert failure.value.reason == reason


# Options that overfill their pipe are always still being written when bwrap exits. Small ones only sometimes are.
@pytest.mark.parametrize("env", [{}, {"LONG": "x" * 2**21}], ids=["few options", "many options"])
async def test_a_bwrap_failure_is_distinguished_from_a_command_failure(sandbox, shell, tmp_path, env):
    complaint = "echo 'bwrap: No permissions to create new namespace' >&2; exit 1"
    async with sandbox.start(shell(complaint)) as process:
        assert await process.wait() == 1
    (refusing := tmp_path / "bwrap").write_text(f"#!/bin/sh\n{complaint}\n")
    refusing.chmod(0o755)
    with pytest.raises(TurnFailed, match="No permissions to create new namespace") as failure:
        await output(Bubblewrap(str(refusing)), shell("true", env=env))
    assert failure.value.reason == "EXECUTOR_UNAVAILABLE"


@pytest.mark.parametrize(("name", "cause"), [("missing", "No such file"), ("notes", "Permission denied")])
async def test_a_bwrap_that_cannot_start_is_not_blamed_on_the_command(shell, tmp_path, name, cause):
    (tmp_path / "notes").write_text("Not a program.")
    with pytest.raises(TurnFailed, match=f"bwrap cannot be started: {cause}") as failure:
        await output(Bubblewrap(str(tmp_path / name)), shell("true"))
    assert failure.value.reason == "EXECUTOR_UNAVAILABLE"


async def test_the_sandbox_shows_and_changes_only_what_it_is_given(sandbox, shell, workspace, tmp_path):
    (tmp_path / "token").write_text("made up")
    (shown := tmp_path / "shown").mkdir()
    script = f"""
        ls {tmp_path}
        for folder in . {shown} /usr /etc / /dev; do [ -w $folder ] && echo writes $folder; done
        for path in /etc/shadow /run /var /root /sys; do [ -e $path ] && echo sees $path; done
        for process in /proc/[0-9]*; do [ $process = /proc/$$ ] || echo $process; done
        grep CapEff /proc/self/status
        ls /proc/self/fd | xargs
        for held in /proc/1/fd/*; do [ -d $held ] && echo holds a folder; done
    """
    assert (await output(sandbox, shell(script, read_only=[shown]))).splitlines() == [
        "shown",
        "workspace",
        "writes .",
        "/proc/1",
        "CapEff:\t0000000000000000",
        "0 1 2 3",
    ]


async def test_a_link_in_the_place_of_the_workspace_is_not_mounted(sandbox, workspace, tmp_path):
    (tmp_path / "other" / "inner").mkdir(parents=True)
    (workspace / "link").symlink_to(tmp_path / "other")
    with pytest.raises(TurnFailed) as failure:
        await output(sandbox, Command(["ls"], workspace / "link" / "inner", Confinement()))
    assert failure.value.reason == "WORKSPACE_LOST"


@pytest.mark.parametrize(("network", "expected"), [(False, ""), (True, "connected\n")])
async def test_the_network_is_there_only_if_allowed(sandbox, shell, network, expected):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"bash -c ': </dev/tcp/127.0.0.1/{server.getsockname()[1]}' && echo connected"
        assert await output(sandbox, shell(script, Confinement(network=network))) == expected


async def test_memory_is_limited_for_all_processes_together(sandbox, shell):
    script = """for each in 1 2 3 4; do perl -e 'vec($held, 12e6, 8) = 1; sleep 600' & done; wait"""
    async with sandbox.start(shell(script, Confinement(memory_mib=32))) as process:
        assert await process.wait() == 128 + signal.SIGKILL
        assert "memory limit of 32 MiB" in process.stderr_tail


async def test_temporary_files_are_limited(sandbox, shell):
    script = "for f in /tmp/f /dev/shm/f; do head -c 9M /dev/zero >$f; wc -c <$f; done"
    assert (await output(sandbox, shell(script, Confinement(memory_mib=32)))).split() == [str(8 * 2**20)] * 2


@pytest.mark.skipif(not shutil.which("node", path="/usr/local/bin:/usr/bin"), reason="the system has no node")
async def test_reserved_address_space_is_not_counted(sandbox, shell):
    script = "node -e 'new WebAssembly.Memory({initial: 16384}); setTimeout(() => console.log(`ran`), 250)'"
    assert await output(sandbox, shell(script, Confinement(memory_mib=128))) == "ran\n"


def test_ending_a_process_under_uvloop_closes_no_descriptor_of_another_thread(tmp_path, monkeypatch):
    """uvloop closes a pipe's descriptor and then its file. Here another file gets the number between the two."""
    others, close = [], runtime_subprocess._PipeEnd.close

    def reuse_and_close(end):
        others.extend(io.FileIO(os.devnull) for _ in range(20))
        close(end)

    async def start_and_end():
        async with Local().start(Command(["cat"], tmp_path, Confinement())):
            pass

    monkeypatch.setattr(runtime_subprocess._PipeEnd, "close", reuse_and_close)
    uvloop.run(start_and_end())
    monkeypatch.undo()
    assert others
    for file in others:
        with file:
            assert file.read() == b""
