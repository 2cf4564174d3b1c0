"""The JSON Lines file that records erasures. It is kept outside the database, so a restore cannot undo it."""

import json
import os
import uuid
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Self
from urllib.parse import quote

from wakeline import _addresses
from wakeline_chassis.services import SERVICES
from wakeline_cli.errors import BadInput
from wakeline_cli.text_files import BadFile, read_text


@dataclass(frozen=True, slots=True)
class Erasure:
    platform: str
    tenant: str
    # Empty for the whole tenant.
    user: str
    erasure_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    time: str = field(default_factory=lambda: f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}")

    def __str__(self) -> str:
        return f"the user {self.user} of {self.tenant}" if self.user else f"the tenant {self.tenant}"


@dataclass(frozen=True, slots=True)
class RecordFile:
    """One platform's erasure record. The same tenant and user names may mean other people on another platform."""

    path: Path
    platform: str

    @classmethod
    def of(cls, platform: str, path: Path | None) -> Self:
        # A remote platform has several operators, so a record in each one's home would be incomplete.
        if path is None and any(os.environ.get(service.address_variable) for service in SERVICES.values()):
            fix = "Name the file that its operators share, with --record or WAKELINE_ERASURE_RECORD."
            raise BadInput(f"A remote platform has no default record of erasures. {fix}")
        return cls(path or _addresses.home() / f"erasures-{quote(platform, safe='')}.jsonl", platform)

    def add(self, erasure: Erasure) -> None:
        """Appends an erasure and syncs the file. Call it before erasing, so that no erasure goes unrecorded."""
        if self.path.exists():
            self.latest()
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self.path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.seek(0)
                written = file.read()
                if b"\0" in written:
                    raise BadFile(self.path, "Save the file as UTF-8, so that a line can be added.")
                gap = "\n" if written and not written.endswith(b"\n") else ""
                file.write(f"{gap}{json.dumps(asdict(erasure))}\n".encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            message = f"Cannot write to {self.path}: {error.strerror}. Nothing was erased."
            raise BadInput(message) from None

    def latest(self) -> list[Erasure]:
        """Returns the latest erasure of each user or tenant. Lines may be in any order, so files can be joined."""
        lines = enumerate(read_text(self.path).split("\n"), 1)
        erasures = sorted((self._parse(text, number) for number, text in lines if text.strip()), key=lambda e: e.time)
        return list({(erasure.tenant, erasure.user): erasure for erasure in erasures}.values())

    def _parse(self, text: str, number: int) -> Erasure:
        try:
            document = json.loads(text.lstrip("\ufeff"))
        except (ValueError, RecursionError):
            document = None
        # Each key is required: a line that lost its user must not come to mean the whole tenant.
        keys = set(Erasure.__dataclass_fields__)
        is_whole = isinstance(document, dict) and set(document) == keys
        if not (is_whole and all(isinstance(value, str) for value in document.values()) and document["tenant"]):
            raise BadFile(self.path, f"Expected a JSON object with the strings {', '.join(sorted(keys))}.", line=number)
        if document["platform"] != self.platform:
            whose = f"This erasure is for the platform {document['platform']}, and this is {self.platform}."
            raise BadFile(self.path, f"{whose} Nothing was erased.", line=number)
        return Erasure(**document)
