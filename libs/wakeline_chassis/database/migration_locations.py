"""Locates a schema's two series of Alembic migrations: the chassis's and the service's own."""

from importlib import resources
from pathlib import Path
from typing import NamedTuple

from wakeline_chassis.services import Service

ENVIRONMENT = Path(__file__).parent / "migrations"


class History(NamedTuple):
    version_table: str
    folder: Path

    @property
    def latest(self) -> str:
        """The newest revision, read from file names such as `v0001_topic.py` so that a server need not load Alembic."""
        return max(path.name[1:5] for path in self.folder.glob("v[0-9]*.py"))


def histories(service: Service) -> tuple[History, History]:
    own = Path(str(resources.files(service.package))) / "store" / "migrations"
    return History("chassis_version", ENVIRONMENT / "versions"), History("service_version", own)
