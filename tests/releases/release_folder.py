"""The folder that a release leaves for later ones, and what a platform needs in order to serve it."""

import base64
import gzip
import json
import tomllib
from dataclasses import dataclass
from pathlib import Path

from tests.support.local_platform import Platform
from wakeline_cli.host.files import write_private
from wakeline_cli.local.home import Home

RELEASES = Path(__file__).parent
PROJECT = RELEASES.parents[1]

# Every answer about this tenant is recorded, so nothing in it may be under way.
SETTLED = "settled"
# This one was dumped with events unsent and work undone.
INTERRUPTED = "interrupted"

# Released dumps hold these, or answers that repeat them, so they must not change.
_ENCRYPTION_KEY = base64.urlsafe_b64encode(b"made-up key, for the dumps alone").decode()
_SETTINGS = {
    # Or the runs that have no end would show as abandoned an hour after the dump was made.
    "WAKELINE_ABANDONED_AFTER_SECONDS": str(10**9),
    "WAKELINE_PLATFORM_NAME": "example",
    "WAKELINE_PUBLIC_URL": "https://wakeline.example",
    "WAKELINE_TENANT_CALLS_PER_SECOND": "2000",
    "WAKELINE_GITHUB_API_URLS": "[]",
    "WAKELINE_WRITE_INTERVAL_SECONDS": "0",
}
# Content is large from 256 KiB, and a dump spells each byte with two characters.
_LARGEST_PLAIN_BYTES = 2**18


@dataclass(frozen=True)
class Release:
    folder: Path

    def __str__(self):
        return self.folder.name

    @property
    def database(self):
        """A dump names roles, whose names begin with their database's."""
        return f"wakeline_{self.folder.name.replace('.', '_')}"

    @property
    def descriptors(self):
        return self.folder / "protos.binpb"

    @property
    def clock(self):
        return self.folder / "clock.sql"

    def platform(self, home, postgres_url, rabbitmq_url, **variables):
        write_private(Home(home).create().keys / "encryption.keys", f"{_ENCRYPTION_KEY}\n")
        servers = {"WAKELINE_POSTGRES_URL": postgres_url, "WAKELINE_RABBITMQ_URL": rabbitmq_url}
        return Platform(home, **servers, **_SETTINGS, **variables)

    def dumps(self):
        """Returns the release's database dumps, by schema."""
        files = {path.name.partition(".")[0]: path for path in sorted((self.folder / "schemas").iterdir())}
        return {
            schema: (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
            for schema, path in files.items()
        }

    def save_dump(self, schema, text):
        (folder := self.folder / "schemas").mkdir(exist_ok=True)
        if len(data := text.encode()) > _LARGEST_PLAIN_BYTES:
            (folder / f"{schema}.sql.gz").write_bytes(gzip.compress(data, mtime=0))
        else:
            (folder / f"{schema}.sql").write_bytes(data)

    def recorded(self, name):
        return [json.loads(line) for line in (self.folder / f"{name}.jsonl").read_bytes().splitlines()]

    def save_recorded(self, name, records):
        lines = (json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n" for record in records)
        (self.folder / f"{name}.jsonl").write_bytes("".join(lines).encode())


def version_of(project):
    return tomllib.loads((project / "pyproject.toml").read_text())["project"]["version"]


def every_release():
    return [Release(folder) for folder in sorted(RELEASES.glob("[0-9]*"))]
