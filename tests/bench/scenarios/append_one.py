"""The median latency of one writer."""

from tests.bench.measurements import Result
from tests.bench.session_stores import SessionStores


def measure(stage):
    stores = SessionStores(stage)
    yield Result("append-one", *stores.compare("ms", "append_latency", times=200), at_most=0.8)
    yield Result("append-one: the floor", *stores.with_empty_service().floor("floor", "append_latency", times=200))
    yield Result("append-one: GetSession", *stores.filled(2).floor("get", "append_latency", times=100))
