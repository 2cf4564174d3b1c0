import pytest

from tests.support.traces import Trace
from tests.trajectory.endpoints import Doors
from tests.trajectory.service_state import Backstage


@pytest.fixture(scope="session")
def addresses(platform):
    return platform.status().services["trajectory"]


@pytest.fixture
def doors(tenant, addresses):
    """The service as one of the tenant's users meets it."""

    def doors(user, role="member", at=addresses):
        return tenant.enter_context(Doors(tenant.platform, tenant.token(user, role), at))

    return doors


@pytest.fixture
def author(doors):
    return doors("author")


@pytest.fixture
def operator(doors):
    return doors("admin", "operator")


@pytest.fixture
def backstage(tenant):
    return Backstage(tenant)


@pytest.fixture
def trace():
    return Trace()


@pytest.fixture
def either_way(author):
    """Stores spans in one batch, and singly in both orders. Returns the run, which must be the same."""

    def either_way(*spans):
        outcomes = []
        for batches in ([spans], [[span] for span in spans], [[span] for span in spans[::-1]]):
            trace = Trace()
            for batch in batches:
                assert not author.offer(*trace.adopt(batch)).rejected_spans
            outcomes.append(author.everything(trace.id))
        assert outcomes[1:] == outcomes[:-1]
        return outcomes[0][0]

    return either_way


@pytest.fixture
def erase_user(operator, tmp_path):
    return lambda user: operator.cli("erase", "user", user, "--yes", "--record", str(tmp_path / "erasures.jsonl"))
