import pytest

from tests.support.platform import Platform


@pytest.fixture
def stopped(tmp_path):
    """A home in which nothing has run yet."""
    with Platform(tmp_path / "home") as platform:
        yield platform


@pytest.fixture
def existing_servers(servers, tmp_path):
    """The variables that spare a platform the start of its own servers."""
    return {
        "WAKELINE_POSTGRES_URL": servers.create_database(tmp_path.name),
        "WAKELINE_RABBITMQ_URL": servers.spare_rabbitmq_url,
    }
