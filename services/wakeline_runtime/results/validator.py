"""Validates result schemas and results in short-lived processes, so that no tenant's schema can stall a replica."""

import asyncio
import contextlib
import hashlib
import json
import queue
import signal
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import IO, cast

import cachetools

from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.retry import retry_on_outage
from wakeline_runtime.errors import TurnFailed, ValidatorUnavailable
from wakeline_runtime.results import validation_process
from wakeline_runtime.results.answer_format import json_text

# Checks count against the replica's memory limit, so all of them at their own limit must fit well within it.
MAX_CHECKS, MAX_CHECKS_PER_TENANT = 4, 2
_TOO_COSTLY = (
    f"takes more than {validation_process.CPU_SECONDS} seconds of CPU time"
    f" or {validation_process.MEMORY_BYTES >> 20:,} MiB of memory"
)


class ResultValidator:
    def __init__(self) -> None:
        # Threads start the processes, because uvloop would fork the whole service.
        self._threads = ThreadPoolExecutor(MAX_CHECKS, "result-validation")
        # The last one used is taken first, so that a process starts only when the others are busy.
        self._idle = queue.LifoQueue[_ValidationProcess]()
        for _ in range(MAX_CHECKS):
            self._idle.put(_ValidationProcess())
        self._tenant_slots = weakref.WeakValueDictionary[str, asyncio.Semaphore]()
        # A service sends the same few schemas again and again.
        self._accepted = cachetools.LRUCache[tuple[str, bytes], bool](maxsize=4096)

    async def check_schema(self, tenant: str, schema: str, field: str) -> None:
        """Raises `InvalidArgument` unless the schema is empty, or is valid and complete in itself."""
        key = tenant, hashlib.sha256(schema.encode()).digest()
        if not schema or self._accepted.get(key):
            return
        problems = await self._run(tenant, schema, None)
        if problems is None:
            raise InvalidArgument({field: f"{_TOO_COSTLY} to compile"})
        if problems:
            raise InvalidArgument({field: problems[0]})
        self._accepted[key] = True

    async def problems(self, tenant: str, schema: str, answer: str) -> list[str]:
        """Returns one sentence for each of the first few ways in which an agent's answer breaks the schema."""
        # The answer is paid for, so a fault of the replica must not fail its turn. The turn's time limit ends the wait.
        problems = await retry_on_outage(lambda: self._run(tenant, schema, json_text(answer)))
        if problems is None:
            message = f"Validating the answer {_TOO_COSTLY}. Simplify the result schema's patterns and references."
            raise TurnFailed("RESULT_SCHEMA_TOO_COSTLY", message)
        return problems

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with contextlib.suppress(queue.Empty):
            while True:
                self._idle.get_nowait().close()

    async def _run(self, tenant: str, schema: str, result: str | None) -> list[str] | None:
        slots = self._tenant_slots.setdefault(tenant, asyncio.Semaphore(MAX_CHECKS_PER_TENANT))
        await slots.acquire()
        checking = asyncio.get_running_loop().run_in_executor(self._threads, self._check, schema, result)
        # The slot is held until the process ends, or a tenant could take every thread by cancelling its calls.
        checking.add_done_callback(lambda _: slots.release())
        return await asyncio.shield(checking)

    def _check(self, schema: str, result: str | None) -> list[str] | None:
        process = self._idle.get()
        try:
            return process.check(schema, result)
        finally:
            self._idle.put(process)


class _ValidationProcess:
    """Runs one check at a time in `validation_process`, which starts on first use and exits when its input closes."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def check(self, schema: str, result: str | None) -> list[str] | None:
        """Returns the problems that the check found, or None if it passed a limit."""
        try:
            line = self._ask(json.dumps([schema, result]).encode())
        except OSError:
            line = b""
        if not line.endswith(b"\n"):
            self.close()
            raise ValidatorUnavailable
        problems, exit_code = line.split(b"\t")
        if int(exit_code) == -signal.SIGALRM:
            raise ValidatorUnavailable("The replica is too busy to check a result schema.")
        return None if int(exit_code) else list(json.loads(problems))

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            # Leaving the block closes the pipes and waits for the process. Closing flushes what it has not read.
            with contextlib.suppress(BrokenPipeError), process:
                pass

    def _ask(self, request: bytes) -> bytes:
        self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", validation_process.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # A signal to the service's process group must not look like a limit.
            start_new_session=True,
        )
        requests, replies = cast("tuple[IO[bytes], IO[bytes]]", (self._process.stdin, self._process.stdout))
        requests.write(request + b"\n")
        requests.flush()
        return replies.readline()
