"""Keeps the injected faults, matches them against requests, and holds requests until a test releases them."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass

from wakeline_sandbox.control_types import Fault

MAX_FAULTS = 1000
MAX_HOLD_SECONDS = 600


@dataclass
class _Armed:
    fault: Fault
    pattern: re.Pattern[str]
    matches: int = 0


class Faults:
    def __init__(self) -> None:
        self._armed: list[_Armed] = []
        self._held: set[asyncio.Event] = set()
        self._arrival = asyncio.Condition()

    def add(self, fault: Fault) -> None:
        """Registers a fault. Raises `ValueError` if the fault is invalid or too many are registered."""
        if len(self._armed) >= MAX_FAULTS:
            raise ValueError(f"At most {MAX_FAULTS} faults can wait at once.")
        if fault.skip < 0 or fault.hide_for < 0 or (fault.times is not None and fault.times < 1):
            raise ValueError("`times` must be positive, and `skip` and `hide_for` not negative.")
        if not 300 <= fault.status <= 599:
            raise ValueError("`status` must be from 300 to 599.")
        try:
            self._armed.append(_Armed(fault, re.compile(fault.path)))
        except re.error as error:
            raise ValueError(f"`path` is not a regular expression: {error}.") from None

    def match(self, method: str, path: str, installation_id: int | None) -> Fault | None:
        """Returns the fault that applies to a request, if any, and counts the request toward that fault's limit."""
        for index, armed in enumerate(self._armed):
            fault = armed.fault
            if fault.method.upper() not in (method, "*") or not armed.pattern.search(path):
                continue
            if fault.installation_id not in (None, installation_id):
                continue
            armed.matches += 1
            if armed.matches > fault.skip:
                if armed.matches - fault.skip == fault.times:
                    del self._armed[index]
                return fault
        return None

    def remove(self, installation_id: int) -> None:
        self._armed = [armed for armed in self._armed if armed.fault.installation_id != installation_id]

    def clear(self) -> None:
        self._armed.clear()
        self.release()

    async def hold(self) -> None:
        released = asyncio.Event()
        self._held.add(released)
        try:
            async with self._arrival:
                self._arrival.notify_all()
            with suppress(TimeoutError):
                await asyncio.wait_for(released.wait(), MAX_HOLD_SECONDS)
        finally:
            self._held.discard(released)

    async def wait_until_held(self, count: int) -> None:
        async with self._arrival:
            await self._arrival.wait_for(lambda: len(self._held) >= count)

    def release(self) -> None:
        while self._held:
            self._held.pop().set()
