import aio_pika
import pytest

from tests.support.trace_builders import Trace
from tests.trajectory.database_and_queue import ServiceState
from tests.trajectory.service_client import Endpoints
from wakeline.trajectory.v1.events_pb2 import RunCompleted
from wakeline_chassis.events import broker


@pytest.fixture(scope="session")
def addresses(platform):
    return platform.status().services["trajectory"]


@pytest.fixture
def endpoints_for(tenant, addresses):
    """Returns a factory of trajectory clients, each for one of the tenant's users."""

    def endpoints_for(user, role="member", at=addresses):
        return tenant.enter_context(Endpoints(tenant.platform, tenant.token(user, role), at))

    return endpoints_for


@pytest.fixture
def author(endpoints_for):
    return endpoints_for("author")


@pytest.fixture
def operator(endpoints_for):
    return endpoints_for("admin", "operator")


@pytest.fixture
def state(tenant):
    return ServiceState(tenant)


@pytest.fixture
async def subscribe(tenant):
    """Returns a function that starts to collect the tenant's events of one type, in a list that it returns."""

    async def subscribe(event_type):
        heard = []

        async def receive(message):
            if message.headers["cloudEvents_tenant"] == tenant.name:
                heard.append(event_type.FromString(message.body))

        channel = await connection.channel()
        queue = await channel.declare_queue(exclusive=True)
        await queue.bind(await broker.declare_exchange(channel), event_type.DESCRIPTOR.full_name)
        await queue.consume(receive, no_ack=True)
        return heard

    async with await aio_pika.connect(tenant.platform.status().rabbitmq.url) as connection:
        yield subscribe


@pytest.fixture
async def completions(subscribe):
    """The tenant's `RunCompleted` events, as they arrive."""
    return await subscribe(RunCompleted)


@pytest.fixture
def trace():
    return Trace()


@pytest.fixture
def export_in_any_order(author):
    """Exports spans in one batch, and singly in both orders. Asserts that the runs are equal, and returns one."""

    def export_in_any_order(*spans):
        outcomes = []
        for batches in ([spans], [[span] for span in spans], [[span] for span in spans[::-1]]):
            trace = Trace()
            for batch in batches:
                assert not author.try_export(*trace.adopt(batch)).rejected_spans
            outcomes.append(author.everything(trace.id))
        assert outcomes[1:] == outcomes[:-1]
        return outcomes[0][0]

    return export_in_any_order


@pytest.fixture
def erase_user(operator, tmp_path):
    return lambda user: operator.cli("erase", "user", user, "--yes", "--record", str(tmp_path / "erasures.jsonl"))
