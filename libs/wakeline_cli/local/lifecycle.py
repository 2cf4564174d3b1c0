"""Lets a command start, share and stop the local platform.

Two locks keep commands from harming each other. The control lock is held to start or stop a supervisor.
The lease lock is shared by every command that is using the platform, and a supervisor that was not told
to keep running stops when it finds that lock free. So a command that is killed leaves nothing running.
"""

import os
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.embedded.binaries import DOWNLOAD_SECONDS
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.host.child_process import START_SECONDS, STOP_SECONDS
from wakeline_cli.host.files import write_private
from wakeline_cli.host.locks import Lock, Mode
from wakeline_cli.host.processes import Process, terminate
from wakeline_cli.local.home import Home
from wakeline_cli.local.model_option import ModelOption
from wakeline_cli.local.options import STAND_IN, Options, flags
from wakeline_cli.local.service_stack import STOP_ORDER
from wakeline_cli.local.status import PlatformStatus, Report, live_supervisor, read_status

_POLL_SECONDS = 0.05
_SHUTDOWN_SECONDS = STOP_SECONDS * len(STOP_ORDER)
_LOCK_SECONDS = 2 * _SHUTDOWN_SECONDS
_RECOVERY_SECONDS = 60
_READERS_SECONDS = 30


@contextmanager
def running_platform(*, sandbox: bool, model: str | None) -> Iterator[PlatformStatus]:
    """Uses the running platform, or starts one that stops when the last command has finished with it."""
    with lease(Home.current(), sandbox=sandbox, model=model) as platform:
        yield platform.wait_until_healthy()


@contextmanager
def lease(home: Home, *, sandbox: bool, model: str | None, paused: bool = False) -> Iterator["Lease"]:
    """Holds a lease on the local platform, starting it if necessary. `paused` starts it without background work."""
    if model is not None:
        ModelOption.parse(model)
    home.create()
    with Lock(home.lease_lock) as leases:
        if not paused and live_supervisor(home) and (report := Report.load(home)) and report.paused:
            # That platform must be replaced. Its commands get a while to finish first.
            with suppress(CliError):
                leases.acquire(Mode.EXCLUSIVE, timeout=_READERS_SECONDS)
        leases.acquire(Mode.SHARED, timeout=_LOCK_SECONDS)
        platform = _find_or_start(home, sandbox=sandbox, model=model, paused=paused)
        try:
            yield platform
        finally:
            leases.release()
            if Process.load(home.supervisor) == platform.supervisor and not home.keep_running.exists():
                if leases.try_acquire(Mode.EXCLUSIVE):
                    platform.stop()
                else:
                    # At once if another command has a lease. Otherwise the platform is being stopped.
                    leases.acquire(Mode.SHARED, timeout=_LOCK_SECONDS)


def shut_down(home: Home, *, purge: bool = False) -> bool:
    """Stops the platform, and with `purge` deletes its data. Returns whether anything was running."""
    with _control(home):
        was_running = _stop(home)
        if purge:
            home.purge()
    return was_running


class Lease:
    def __init__(self, home: Home, supervisor: Process, *, started_here: bool) -> None:
        self.supervisor = supervisor
        self.started_here = started_here
        self._home = home

    @terminal.spinner("Waiting for the platform")
    def wait_until_healthy(self) -> PlatformStatus:
        home, shown, deadline = self._home, 0, time.monotonic() + DOWNLOAD_SECONDS + 3 * START_SECONDS
        while True:
            report = Report.load(home)
            if report is None or not self.supervisor.alive:
                raise self._failure()
            # The status looks up every process, which would take time from those that are starting.
            status = read_status(home) if report.started else report.status
            if status.healthy:
                return status
            if report.started:
                deadline = min(deadline, time.monotonic() + _RECOVERY_SECONDS)
            else:
                for line in report.progress[shown:]:
                    terminal.progress(line)
                shown = len(report.progress)
            if time.monotonic() > deadline:
                unhealthy = next((name for name, part in status.parts.items() if not part.healthy), "supervisor")
                raise CliError(f"{unhealthy} is not ready. See the logs in {home.records.logs}", ExitCode.UNAVAILABLE)
            time.sleep(_POLL_SECONDS)

    def keep_running(self) -> None:
        write_private(self._home.keep_running, "")

    def wait_until_stopped(self) -> None:
        while self.supervisor.alive:
            time.sleep(6 * _POLL_SECONDS)
        report = Report.load(self._home)
        if Process.load(self._home.supervisor) == self.supervisor or (report and report.failure):
            raise self._failure()

    def stop(self) -> None:
        """Stops this platform, and never one that has been started in its place."""
        if Process.load(self._home.supervisor) == self.supervisor:
            with _control(self._home):
                if Process.load(self._home.supervisor) == self.supervisor:
                    _stop(self._home)

    def _failure(self) -> CliError:
        report = Report.load(self._home)
        if report and report.failure:
            return CliError(report.failure.message, report.failure.exit_code)
        if report is None or report.stopping:
            return CliError("Wakeline was stopped before it was ready.", ExitCode.UNAVAILABLE)
        return CliError(f"Wakeline's supervisor has died. See {self._home.records.log('supervisor').path}")


@contextmanager
def _control(home: Home) -> Iterator[None]:
    with Lock(home.control_lock) as lock:
        lock.acquire(Mode.EXCLUSIVE, timeout=_LOCK_SECONDS)
        yield


def _find_or_start(home: Home, *, sandbox: bool, model: str | None, paused: bool) -> Lease:
    with _control(home):
        supervisor, report = live_supervisor(home), Report.load(home)
        if supervisor and report and not report.stopping and (paused or not report.paused):
            _check_compatible(report, sandbox=sandbox, model=model)
            if not read_status(home).healthy:
                terminal.progress("Waiting for the running platform to be ready")
            return Lease(home, supervisor, started_here=False)
        options = Options.read(sandbox=sandbox, model=model)
        _stop(home)
        terminal.progress(f"Starting Wakeline in {home.root}")
        Report(status=PlatformStatus(home=home.root, model=options.model), sandbox=sandbox, paused=paused).save(home)
        arguments = [*flags(sandbox=sandbox, model=model), *(["--paused"] if paused else [])]
        return Lease(home, _spawn(home, arguments), started_here=True)


def _check_compatible(running: Report, *, sandbox: bool, model: str | None) -> None:
    has = running.status.model
    if sandbox and not running.sandbox:
        lack = "without the sandbox"
    elif model and model != has:
        lack = f"with the model {has}, not {model}" if has else f"without the model {model}"
    else:
        return
    wanted = flags(sandbox=sandbox or running.sandbox, model=model or (None if has == STAND_IN else has))
    raise CliError(
        f"Wakeline is running {lack}. "
        f"Restart it with: {invocation()} down && {invocation()} up --detach {shlex.join(wanted)}"
    )


def _spawn(home: Home, arguments: list[str]) -> Process:
    with home.records.log("supervisor").open() as log:
        popen = subprocess.Popen(
            [sys.executable, "-P", "-m", "wakeline_cli.local.supervisor", *arguments],
            env=os.environ | {"WAKELINE_HOME": str(home.root)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # It may outlive this command and its terminal.
        )
    supervisor = Process.of(popen.pid)
    supervisor.save(home.supervisor)
    threading.Thread(target=popen.wait, daemon=True).start()  # Or it would linger as a zombie.
    return supervisor


@terminal.spinner("Stopping the platform")
def _stop(home: Home) -> bool:
    """Ends the supervisor, and whatever a dead one left running. The caller holds the control lock."""
    if supervisor := live_supervisor(home):
        terminal.progress("Stopping Wakeline")
        terminate([supervisor], grace=_SHUTDOWN_SECONDS)
    if orphans := home.records.live_processes():
        terminal.progress(f"Stopping what an earlier run left behind: {', '.join(sorted(orphans))}")
        for names in STOP_ORDER:
            terminate([orphans[name] for name in names if name in orphans], grace=STOP_SECONDS)
    home.remove_run_files()
    return bool(supervisor or orphans)
