"""A fork at 1,000 entries. The peer copies."""

from tests.bench.measurements import Result
from tests.bench.session_stores import SessionStores


def measure(stage):
    figures = SessionStores(stage).filled(1000).compare("ms", "fork", times=9)
    yield Result("fork", *figures, at_most=0.05)
