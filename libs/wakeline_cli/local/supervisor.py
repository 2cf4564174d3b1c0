"""The process that runs one home's platform: `python -m wakeline_cli.local.supervisor [FLAGS]`.

It runs for as long as a command holds a lease on it, or once it has been told to keep running.
`lifecycle` is the other side of that.
"""

import argparse
import asyncio
import json
import logging
import signal
from contextlib import suppress
from functools import partial

from wakeline_chassis import gc_tuning
from wakeline_chassis.services import RUNTIME, SERVICES
from wakeline_chassis.wakeup import Wakeup
from wakeline_cli.error_translation import to_cli_error
from wakeline_cli.errors import CliError
from wakeline_cli.host.files import write_private
from wakeline_cli.host.locks import Lock, Mode
from wakeline_cli.host.ports import PortClaims
from wakeline_cli.local import missing_model_check
from wakeline_cli.local.addresses import Addresses
from wakeline_cli.local.credentials import Credentials, RotatingToken, operator_token
from wakeline_cli.local.home import Home
from wakeline_cli.local.options import Options
from wakeline_cli.local.service_stack import Stack
from wakeline_cli.local.status import Failure, PlatformStatus, Report

_TICK_SECONDS = 0.1
# A healthy platform's report is refreshed less often, because readers detect dead processes themselves.
_HEALTHY_TICK_SECONDS = 0.5
# A detached platform has no leases to poll, so it wakes least often.
_KEPT_TICK_SECONDS = 3

log = logging.getLogger("wakeline_cli.local.supervisor")


class Supervisor:
    def __init__(self, home: Home, *, sandbox: bool, model: str | None, paused: bool) -> None:
        self._home = home
        self._options = options = Options.read(sandbox=sandbox, model=model)
        self._report = Report(
            status=PlatformStatus(home=home.root, model=options.model), sandbox=sandbox, paused=paused
        )
        self._before_runtime = (
            partial(missing_model_check.report_waiting, self._progress)
            if paused
            else partial(missing_model_check.check_start, home, options, model)
        )
        self._saved: Report | None = None
        self._stop_requested = False
        self._wakeup = Wakeup()

    async def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._stop)
        with Lock(self._home.lease_lock) as leases, PortClaims() as claims:
            try:
                await self._supervise(Addresses(self._home, claims), leases)
            except Exception as error:
                self._record_failure(error)
            self._home.remove_run_files()

    async def _supervise(self, addresses: Addresses, leases: Lock) -> None:
        home, credentials = self._home, Credentials(self._home)
        tokens = [
            operator_token(home, credentials),
            RotatingToken(home.runtime_token, credentials, {"sub": RUNTIME.name, "role": "platform"}),
        ]
        stack = Stack(home, self._options, addresses, credentials, self._progress)
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._on_child_exit, stack)
        running = asyncio.create_task(self._start_and_monitor(stack, addresses))
        try:
            while not running.done() and self._is_in_use(leases):
                self._maintain(stack, tokens)
                await self._wait_for_tick(stack)
        finally:
            log.info("Stopping")
            self._report.stopping = True
            self._save()
            running.cancel()
            await asyncio.wait([running])
            await stack.stop()
        if not running.cancelled():
            running.result()

    async def _start_and_monitor(self, stack: Stack, addresses: Addresses) -> None:
        log.info("Starting")
        await stack.start(paused=self._report.paused, before_runtime=self._before_runtime)
        published = {name: addresses.grpc(service) for name, service in SERVICES.items()}
        write_private(self._home.addresses, json.dumps(published, indent=2))
        self._report.started = True
        self._wakeup.notify()
        log.info("Started")
        gc_tuning.after_startup()
        async with asyncio.TaskGroup() as monitoring:
            for monitor in stack.monitors.values():
                monitoring.create_task(monitor.restart_forever())

    async def _wait_for_tick(self, stack: Stack) -> None:
        healthy = self._report.started and all(monitor.healthy for monitor in stack.monitors.values())
        if not healthy:
            await self._wakeup.wait(_TICK_SECONDS)
        else:
            await self._wakeup.wait(_KEPT_TICK_SECONDS if self._home.keep_running.exists() else _HEALTHY_TICK_SECONDS)

    def _stop(self) -> None:
        self._stop_requested = True
        self._wakeup.notify()

    def _on_child_exit(self, stack: Stack) -> None:
        self._wakeup.notify()
        for monitor in stack.monitors.values():
            monitor.wakeup.notify()

    def _is_in_use(self, leases: Lock) -> bool:
        home = self._home
        if self._stop_requested or not home.exists():
            return False
        if home.keep_running.exists() or not leases.try_acquire(Mode.EXCLUSIVE):
            return True
        # A command may have written the keep-running file and released its lease between the two checks.
        if home.keep_running.exists():
            leases.release()
            return True
        return False  # The lock stays held, so that no command takes a lease on a platform that is stopping.

    def _maintain(self, stack: Stack, tokens: list[RotatingToken]) -> None:
        self._report.status = stack.status()
        self._save()
        with suppress(OSError):  # A full disk must not end the platform. The next tick tries again.
            for token in tokens:
                token.refresh()
            for name in ("supervisor", *stack.monitors):
                self._home.records.log(name).trim()

    def _save(self) -> None:
        if self._report != self._saved:
            with suppress(OSError):
                self._report.save(self._home)
                self._saved = self._report.model_copy(deep=True)

    def _progress(self, text: str) -> None:
        log.info("%s", text)
        self._report.progress.append(text)

    def _record_failure(self, error: Exception) -> None:
        log.error("The platform failed", exc_info=error)
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        failure = to_cli_error(cause) or CliError(f"The supervisor failed: {cause!r}")
        message = failure.message
        if str(self._home.records.logs) not in message:
            message = f"{message.rstrip('.')}. See {self._home.records.log('supervisor').path}"
        self._report.failure = Failure(message=message, exit_code=failure.exit_code)
        self._save()


def main() -> None:
    gc_tuning.before_imports()
    parser = argparse.ArgumentParser()
    parser.add_argument("--sandbox", action="store_true")
    parser.add_argument("--model")
    parser.add_argument("--paused", action="store_true")
    flags = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("wakeline_cli").setLevel(logging.INFO)
    logging.getLogger("aiormq").setLevel(logging.CRITICAL)  # It logs every probe of a broker that is down.
    asyncio.run(Supervisor(Home.current(), sandbox=flags.sandbox, model=flags.model, paused=flags.paused).run())


if __name__ == "__main__":
    main()
