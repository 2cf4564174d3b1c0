"""Measures reading all of a session's 1,000 entries as Agents SDK items."""

from tests.bench.measurements import Result
from tests.bench.session_stores import SessionStores


def measure(stage):
    stores = SessionStores(stage).filled(1000)
    yield Result("read", *stores.compare("ms", "read", times=20), at_most=0.8)
    yield Result("read: pages alone", *stores.floor("pages", "read", times=20))
    yield Result("read: again", *stores.compare("ms", "read_again", times=7))
