"""Validates result schemas and results in short-lived processes, so that no tenant's schema can stall a replica."""

import asyncio
import hashlib
import json
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import cachetools

from wakeline_chassis.errors import InvalidArgument
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.results import validation_process
from wakeline_runtime.results.answer_format import json_text

MAX_CHECKS, MAX_CHECKS_PER_TENANT = 6, 2
# The process limits its own CPU time. This only bounds the wait on a machine that gives it none.
_WAIT_SECONDS = 60
_TOO_COSTLY = (
    f"takes more than {validation_process.CPU_SECONDS} seconds of CPU time"
    f" or {validation_process.MEMORY_BYTES >> 20:,} MiB of memory"
)


class ResultValidator:
    def __init__(self) -> None:
        # Threads start the processes, because uvloop would fork the whole service.
        self._threads = ThreadPoolExecutor(MAX_CHECKS, "result-validation")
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
        problems = await self._run(tenant, schema, json_text(answer))
        if problems is None:
            message = f"Validating the answer {_TOO_COSTLY}. Simplify the result schema's patterns and references."
            raise TurnFailed("RESULT_SCHEMA_TOO_COSTLY", message)
        return problems

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _run(self, tenant: str, schema: str, result: str | None) -> list[str] | None:
        slots = self._tenant_slots.setdefault(tenant, asyncio.Semaphore(MAX_CHECKS_PER_TENANT))
        await slots.acquire()
        checking = asyncio.get_running_loop().run_in_executor(self._threads, _run_process, schema, result)
        # The slot is held until the process ends, or a tenant could take every thread by cancelling its calls.
        checking.add_done_callback(lambda _: slots.release())
        return await asyncio.shield(checking)


def _run_process(schema: str, result: str | None) -> list[str] | None:
    """Returns the problems that the process found, or None if it passed a limit."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", validation_process.__file__],
            input=json.dumps([schema, result]).encode(),
            capture_output=True,
            timeout=_WAIT_SECONDS,
            # A signal to the service's process group must not look like a limit.
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        return None
    if done.returncode < 0 or b"MemoryError" in done.stderr:
        return None
    done.check_returncode()
    problems: list[str] = json.loads(done.stdout)
    return problems
