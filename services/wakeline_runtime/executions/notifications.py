"""How one replica hears of what another did to an execution."""

from wakeline_chassis.database.database import Database
from wakeline_chassis.notifications import ChangeNotifier
from wakeline_runtime.store import listings


class Notices:
    def __init__(self, database: Database) -> None:
        # For subscribers: it has new events.
        self.logged = ChangeNotifier(database, listings.last_sequences)
        # For the replica that holds it: it was stopped, switched or answered.
        self.commanded = ChangeNotifier(database, listings.command_counts)

    def announce(self, tenant: str, execution_id: str) -> None:
        self.logged.announce(tenant, execution_id)
        self.commanded.announce(tenant, execution_id)

    async def close(self) -> None:
        await self.logged.close()
        await self.commanded.close()
