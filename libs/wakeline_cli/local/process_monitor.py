"""Health-checks one process of the local platform, and restarts it with backoff when it exits."""

import asyncio
import logging
import time

from wakeline_chassis.wakeup import Wakeup
from wakeline_cli.errors import CliError
from wakeline_cli.host.child_process import ChildProcess, Probe

_POLL_SECONDS = 0.2
# SIGCHLD reports an exit at once, so probes only detect hangs. They are rare, as each one logs in to the server.
_CHILD_PROBE_SECONDS, _OUTSIDE_PROBE_SECONDS = 30, 10
_FIRST_DELAY_SECONDS = 0.25
_LONGEST_DELAY_SECONDS = 15
_STABLE_SECONDS = 10

log = logging.getLogger(__name__)


class ProcessMonitor:
    """Monitors one component. If `child` is None, the component is an external server, which is only checked."""

    def __init__(self, child: ChildProcess | None, is_healthy: Probe) -> None:
        self.child = child
        self._is_healthy = is_healthy
        self._healthy = False
        # Notified when any child of this process exits.
        self.wakeup = Wakeup()

    @property
    def pid(self) -> int | None:
        return self.child.pid if self.child else None

    @property
    def healthy(self) -> bool:
        return self._healthy and not self._died

    @property
    def _died(self) -> bool:
        return self.child is not None and self.child.pid is None

    async def start(self) -> None:
        if self.child:
            await self.child.start(self._is_healthy)
        self._healthy = True

    async def restart_forever(self) -> None:
        delay = _FIRST_DELAY_SECONDS
        while True:
            since = time.monotonic()
            child = await self._wait_for_exit()
            if time.monotonic() - since > _STABLE_SECONDS:
                delay = _FIRST_DELAY_SECONDS
            log.warning("%s has ended, and restarts in %g s. See %s", child.name, delay, child.log.path)
            self._healthy = False
            await asyncio.sleep(delay)
            delay = min(delay * 2, _LONGEST_DELAY_SECONDS)
            try:
                await self.start()
            except (CliError, OSError) as error:
                log.warning("%s", error)
                await child.stop()

    async def _wait_for_exit(self) -> ChildProcess:
        between_probes = _CHILD_PROBE_SECONDS if self.child else _OUTSIDE_PROBE_SECONDS
        while not (self.child and self._died):
            await self.wakeup.wait(between_probes if self._healthy else _POLL_SECONDS)
            if not self._died:
                self._healthy = await self._is_healthy()
        return self.child
