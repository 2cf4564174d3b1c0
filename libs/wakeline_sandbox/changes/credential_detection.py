"""Detects uncommitted files that contain credentials, so that they are not sent to a model."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from wakeline_sandbox.git import Git

_CREDENTIAL_PATHS = (
    *(".env", ".env[!a-z]*", "*.env", "*.env.local", ".envrc", ".flaskenv", ".dev.vars"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk"),
    *("*.jks", "*.keystore", "*.kdbx", "*.keytab"),
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".htpasswd", ".git-credentials", ".vault-token"),
    *("credentials", "credentials.json", "client_secret*.json", "secrets.json", "secrets.toml", "secrets.y*ml"),
    *("*.tfstate", "*.tfstate.backup", "*.tfvars", "kubeconfig", "*.kubeconfig", ".kube/config", ".docker/config.json"),
)
_TEMPLATE = re.compile(r"(?:^|[._-])(?:example|sample|template|dist)(?:\.env)?$")
# Header lines, as an encrypted key has, may come before the key's own text. In JSON, a line break is `\n`.
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?s:.){1,200}?([A-Za-z0-9+/]{40}[^-]*)")
_ABSENT = b"000000"


@dataclass(frozen=True)
class ChangedFile:
    raw_path: bytes
    old_mode: bytes
    old_sha: str
    new_sha: str

    @property
    def path(self) -> str:
        return os.fsdecode(self.raw_path)


def credential_files(git: Git, committed: str, uncommitted: str) -> list[ChangedFile]:
    """Returns the files changed between two trees that have a credential file's name or add a private key."""
    by_name = [file for file in _changed(git, committed, uncommitted) if _has_credential_name(file.path)]
    suspects = _changed(git, committed, uncommitted, "--text", "-G", "PRIVATE KEY|^[A-Za-z0-9+/]{64}")
    by_content = [file for file in suspects if _adds_a_private_key(git, file)]
    return sorted({*by_name, *by_content}, key=lambda file: file.raw_path)


def _changed(git: Git, old: str, new: str, *options: str) -> Iterator[ChangedFile]:
    fields = git.run("diff-tree", "-r", "-z", "--diff-filter=AMT", *options, old, new).split(b"\0")[:-1]
    for details, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, _, old_sha, new_sha, _ = details.removeprefix(b":").split()
        yield ChangedFile(path, old_mode, old_sha.decode(), new_sha.decode())


def _has_credential_name(path: str) -> bool:
    parts = path.lower().split("/")
    endings = parts[-1], "/".join(parts[-2:])
    matches = any(fnmatchcase(endings["/" in pattern], pattern) for pattern in _CREDENTIAL_PATHS)
    return matches and not _TEMPLATE.search(parts[-1])


def _adds_a_private_key(git: Git, file: ChangedFile) -> bool:
    def keys_in(sha: str) -> set[bytes]:
        return set(_PRIVATE_KEY.findall(git.run("cat-file", "blob", sha)))

    return bool(keys_in(file.new_sha) - (set() if file.old_mode == _ABSENT else keys_in(file.old_sha)))
