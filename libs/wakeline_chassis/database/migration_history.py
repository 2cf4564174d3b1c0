"""Where a schema's migrations are. It has two histories: the chassis's and the service's own."""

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
        """A file is named for its revision, as `v0001_what.py`, so that serving need not load Alembic."""
        return max(path.name[1:5] for path in self.folder.glob("v[0-9]*.py"))


def histories(service: Service) -> tuple[History, History]:
    own = Path(str(resources.files(service.package))) / "store" / "migrations"
    return History("chassis_version", ENVIRONMENT / "versions"), History("service_version", own)
