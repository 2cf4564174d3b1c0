"""1 KB entries from 64 writers, each in a session of its own. They share one client, or have one each."""

from tests.bench.measurements import Result
from tests.bench.session_stores import SessionStores

# Or the row would measure a tenant's default limit of 2,000 calls a second.
SETTINGS = {"WAKELINE_TENANT_CALLS_PER_SECOND": "1000000"}


def measure(stage):
    stores = SessionStores(stage, **SETTINGS)
    for name, apart, target in (("append", False, 7), ("append: a client each", True, 2)):
        figures = stores.compare("entries/s", "append_rate", writers=64, each=25, apart=apart)
        yield Result(name, *figures, at_least=target, details={"settings": SETTINGS})
