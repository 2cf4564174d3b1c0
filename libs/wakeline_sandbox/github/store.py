"""Stores the simulated GitHub's records in SQLite. Each write is one statement, so a crash leaves no partial write."""

import secrets
import sqlite3
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Generic, TypeVar

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from pydantic import TypeAdapter

from wakeline_sandbox.github.git_objects import Objects
from wakeline_sandbox.github.records import (
    DEFAULT_PERMISSIONS,
    App,
    Attempt,
    Check,
    Comment,
    Delivery,
    EarlierPull,
    Installation,
    Issue,
    MergeGroup,
    Pull,
    Reaction,
    Repository,
    Review,
    User,
)

APP_SLUG = "wakeline"
DEVELOPER = "developer"

# Ids start above 32 bits, like GitHub's, to expose callers that store them in too small an integer.
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS records (
    kind TEXT NOT NULL, key TEXT NOT NULL, parent TEXT NOT NULL, document BLOB NOT NULL, UNIQUE (kind, key)
);
CREATE INDEX IF NOT EXISTS records_by_parent ON records (kind, parent);
CREATE TABLE IF NOT EXISTS ids AS SELECT 5000000000 AS last;
"""

_R = TypeVar("_R")


class Table(Generic[_R]):
    """Stores records of one type as JSON. Each record has a unique key, and optionally a parent to list it by."""

    def __init__(
        self,
        database: sqlite3.Connection,
        kind: type[_R],
        key: Callable[[_R], object],
        parent: Callable[[_R], object] = lambda _: None,
    ) -> None:
        self._database = database
        self._kind = kind.__name__
        self._adapter = TypeAdapter(kind)
        self._key = key
        self._parent = parent

    def put(self, record: _R) -> _R:
        self._database.execute(
            "INSERT INTO records VALUES (?, ?, ?, ?)"
            " ON CONFLICT (kind, key) DO UPDATE SET document = excluded.document",
            (self._kind, str(self._key(record)), str(self._parent(record)), self._adapter.dump_json(record)),
        )
        return record

    def get(self, key: object) -> _R | None:
        query = "SELECT document FROM records WHERE kind = ? AND key = ?"
        row = self._database.execute(query, (self._kind, str(key))).fetchone()
        return self._adapter.validate_json(row[0]) if row else None

    def delete(self, record: _R) -> None:
        self._database.execute("DELETE FROM records WHERE kind = ? AND key = ?", (self._kind, str(self._key(record))))

    def delete_under(self, parent: object) -> None:
        self._database.execute("DELETE FROM records WHERE kind = ? AND parent = ?", (self._kind, str(parent)))

    def all(self) -> list[_R]:
        rows = self._database.execute("SELECT document FROM records WHERE kind = ?", (self._kind,))
        return [self._adapter.validate_json(document) for (document,) in rows]

    def under(self, parent: object = None) -> list[_R]:
        """Lists a parent's records, oldest first."""
        query = "SELECT document FROM records WHERE kind = ? AND parent = ? ORDER BY rowid"
        rows = self._database.execute(query, (self._kind, str(parent)))
        return [self._adapter.validate_json(document) for (document,) in rows]


class Store:
    """The simulated GitHub's database. Use it only on the event loop, where code without an await is atomic."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._directory = directory
        self._database = db = sqlite3.connect(directory / "github.sqlite3", isolation_level=None, timeout=1)
        db.executescript(_SCHEMA)
        self.installations = Table(db, Installation, lambda r: r.id)
        self.repositories = Table(db, Repository, lambda r: r.id, lambda r: r.owner.login)
        self.pulls = Table(db, Pull, lambda r: (r.repository_id, r.number), lambda r: r.repository_id)
        self.earlier_pulls = Table(db, EarlierPull, lambda r: r.pull.id, lambda r: r.pull.repository_id)
        self.merge_groups = Table(db, MergeGroup, lambda r: r.head_sha, lambda r: r.repository_id)
        self.issues = Table(db, Issue, lambda r: (r.repository_id, r.number), lambda r: r.repository_id)
        self.comments = Table(db, Comment, lambda r: r.id, lambda r: r.issue_id)
        self.reactions = Table(db, Reaction, lambda r: r.id, lambda r: r.issue_id)
        self.reviews = Table(db, Review, lambda r: r.id, lambda r: r.pull_id)
        self.checks = Table(db, Check, lambda r: r.id, lambda r: (r.repository_id, r.head_sha))
        self.deliveries = Table(db, Delivery, lambda r: r.id)
        self.attempts = Table(db, Attempt, lambda r: r.id)
        self._people = Table(db, User, lambda r: r.login.lower())
        apps = Table(db, App, lambda r: r.slug)
        self.app = apps.get(APP_SLUG) or apps.put(self._new_app())
        self.first_installation = next(iter(self.installations.under()), None) or self.install()
        self.person(DEVELOPER)

    def close(self) -> None:
        self._database.close()

    def compact(self) -> None:
        """Vacuums the database and truncates its write-ahead log, because both retain the text of deleted records."""
        self._database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")

    def next_id(self) -> int:
        self._database.execute("UPDATE ids SET last = last + 1")
        return int(self._database.execute("SELECT last FROM ids").fetchone()[0])

    def install(self, permissions: Mapping[str, str] = DEFAULT_PERMISSIONS) -> Installation:
        """Installs the App on a new organization, so that two installations never share a repository."""
        earlier = len(self.installations.under())
        account = User(self.next_id(), f"sandbox-{earlier + 1}" if earlier else "sandbox", "Organization")
        return self.installations.put(Installation(self.next_id(), account, {**permissions, "metadata": "read"}))

    def person(self, login: str, account_id: int | None = None) -> User:
        """Returns the user with this login, creating it if needed. A different `account_id` replaces the account."""
        known = self.account_named(login)
        if known and account_id in (None, known.id):
            return known
        return self._people.put(User(account_id or self.next_id(), login, "Bot" if login.endswith("[bot]") else "User"))

    def account_named(self, login: str) -> User | None:
        return self.app.bot if login.lower() == self.app.bot.login else self._people.get(login.lower())

    def account_numbered(self, account_id: int) -> User | None:
        return next((user for user in (self.app.bot, *self._people.under()) if user.id == account_id), None)

    def role(self, repository: Repository, login: str) -> str:
        """Returns a user's role in a repository. By default `developer` and `maintainer` write, and others read."""
        default = "write" if login.lower() in (DEVELOPER, "maintainer") else "read"
        return self.installation_of(repository).roles.get(login.lower(), default)

    def installation_of(self, repository: Repository) -> Installation:
        installation = self.installations.get(repository.installation_id)
        if installation is None:
            raise LookupError(repository.installation_id)
        return installation

    def repository_named(self, owner: str, name: str) -> Repository | None:
        owned = self.repositories.under(owner.lower())
        return next((repository for repository in owned if repository.name.lower() == name.lower()), None)

    def repository_ever_named(self, owner: str, name: str) -> Repository | None:
        """Finds a repository by its current name or, if no repository has that name now, by a former name."""
        renamed = (each for each in self.repositories.under(owner.lower()) if name.lower() in each.former_names)
        return self.repository_named(owner, name) or next(renamed, None)

    def issue(self, repository: Repository, number: int) -> Issue | None:
        """Finds an issue or a pull request by number. The two share one number sequence, as on GitHub."""
        return self.pulls.get((repository.id, number)) or self.issues.get((repository.id, number))

    def issues_of(self, repository: Repository) -> list[Issue]:
        return [*self.pulls.under(repository.id), *self.issues.under(repository.id)]

    def merge_queue(self, repository: Repository, branch: str) -> list[MergeGroup]:
        groups = self.merge_groups.under(repository.id)
        return [group for group in groups if group.base_ref == branch and not group.destroyed]

    def objects(self, repository: Repository) -> Objects:
        return Objects(self._directory / "repositories" / f"{repository.id}.git")

    def _new_app(self) -> App:
        key = rsa.generate_private_key(public_exponent=65537, key_size=2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
        return App(
            id=self.next_id(),
            slug=APP_SLUG,
            bot=User(self.next_id(), f"{APP_SLUG}[bot]", "Bot"),
            private_key=key.decode(),
            webhook_secret=secrets.token_hex(32),
            token_secret=secrets.token_hex(64),
            created_at=time.time(),
        )
