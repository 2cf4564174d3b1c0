"""Two replicas' workers in this process: one is full, so the work that it commits must go to the other."""

import asyncio
import time
from contextlib import AsyncExitStack

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.migrate import migrate
from wakeline_chassis.database.provision import provision
from wakeline_chassis.identity.caller import service_caller
from wakeline_chassis.service_host import cancel_all
from wakeline_chassis.services import TRAJECTORY
from wakeline_chassis.work.poller import WorkPoller
from wakeline_chassis.work.worker import Worker

_KIND = "chore"


async def handover_delays(admin_url, count):
    """Milliseconds from the start of the transaction that schedules work until the other replica's handler begins."""
    roles = await provision(admin_url, TRAJECTORY.schema, lambda kind: kind)
    await migrate(roles.owner, TRAJECTORY)
    taken = asyncio.Queue()

    async def note(_):
        taken.put_nowait(time.perf_counter())

    async def hold(lease):
        await note(lease)
        await asyncio.Event().wait()

    async with AsyncExitStack() as stack:

        def replica(handle):
            database = Database(roles.server, roles.worker, connections=2)
            worker = Worker(database, _KIND, handle, slots=1, lease_seconds=60)
            worker.attach_poller(poller := WorkPoller(database, roles.worker))
            stack.push_async_callback(database.close)
            stack.push_async_callback(cancel_all, [asyncio.create_task(each.run()) for each in (worker, poller)])
            return database

        async def delay(subject):
            await asyncio.sleep(0.1)
            began = time.perf_counter()
            async with full.transaction(service_caller("acme")) as tx:
                tx.schedule(_KIND, subject)
            return (await asyncio.wait_for(taken.get(), 30) - began) * 1000

        full = replica(hold)
        await delay("fills the slot")
        replica(note)
        await delay("opens the connections")
        return [await delay(str(number)) for number in range(count)]
