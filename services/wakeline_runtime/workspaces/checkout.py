"""Fills a private workspace with a repository's files, from the publisher's archive or with `git clone`."""

import asyncio
import os
import re
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote

from wakeline_runtime.cancellation_shield import run_in_thread
from wakeline_runtime.config.agents_schema import Confinement, Repository
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation.executors import Local
from wakeline_runtime.isolation.interface import Command
from wakeline_runtime.workspaces.extract_tarball import CheckoutLimits, extract

_LIMITS = CheckoutLimits()
_MEASURE_SECONDS = 2
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH")
_INHERITED_VARIABLES = (*_PROXIES, *map(str.upper, _PROXIES), *_CA_VARIABLES)
_WITH_USER = re.compile(r"(?P<scheme>[A-Za-z][\w+.-]*://)(?P<user>[^/:]*)(?::(?P<password>[^/]*))?@(?P<host>[^/@]*)")
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_CREDENTIAL_HELPER = r"""!answer() { printf 'username=%s\npassword=%s\n' "$CLONE_USER" "$CLONE_PASSWORD"; }; answer"""


async def unpack(chunks: AsyncIterator[bytes], into: Path, limits: CheckoutLimits = _LIMITS) -> None:
    """Extracts the gzipped tar that `ReadArchive` streams into a folder. Errors from the stream propagate."""
    async with _checkout_timeout(limits):
        with tempfile.TemporaryFile(dir=into) as file:
            async for chunk in chunks:
                limits.check(file.tell() + len(chunk), 0)
                await asyncio.to_thread(file.write, chunk)
            file.seek(0)
            await run_in_thread(lambda is_cancelled: extract(file, into, limits, is_cancelled))


async def clone(repository: Repository, into: Path, limits: CheckoutLimits = _LIMITS) -> None:
    remote = _Remote.parse(repository.url)
    # Without --no-local, a clone of a folder would share its files with the source, and an agent could change both.
    shallow = ["clone", "--quiet", "--depth=1", "--no-local", "--no-tags", "--template="]
    ref = repository.ref
    if ref and _COMMIT.fullmatch(ref):
        steps = [
            [*shallow, "--no-checkout", "--", remote.url, "."],
            ["fetch", "--quiet", "--depth=1", "origin", ref],
            ["checkout", "--quiet", "--detach", ref],
        ]
    else:
        steps = [[*shallow, *([f"--branch={ref}"] if ref else []), "--", remote.url, "."]]
    async with _checkout_timeout(limits):
        for arguments in steps:
            await _git(arguments, remote, into, limits)


@asynccontextmanager
async def _checkout_timeout(limits: CheckoutLimits) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(limits.seconds) as timeout:
            yield
    except OSError as error:
        if timeout.expired():
            raise TurnFailed("CHECKOUT_FAILED", f"The checkout took more than {limits.seconds:g} seconds.") from None
        if isinstance(error, ConnectionError | TimeoutError):
            raise
        raise TurnFailed("CHECKOUT_FAILED", f"The checkout cannot be written: {error.strerror}.") from None


class _Remote(NamedTuple):
    """A git remote with the credentials split out of its URL, which git would store, print and pass to helpers."""

    url: str
    origin: str = ""
    user: str = ""
    password: str = ""

    @classmethod
    def parse(cls, url: str) -> Self:
        if not (found := _WITH_USER.match(url)):
            return cls(url)
        scheme, user, password, host = found.groups("")
        if not scheme.lower().startswith("http"):
            return cls(f"{scheme}{user}@{host}{url[found.end() :]}")
        return cls(scheme + host + url[found.end() :], scheme + host, unquote(user), unquote(password))

    @property
    def environment(self) -> Mapping[str, str]:
        settings = {"core.hooksPath": os.devnull, "protocol.ext.allow": "never", "maintenance.auto": "false"}
        if self.origin:
            settings[f"credential.{self.origin}.helper"] = _CREDENTIAL_HELPER
        return {
            **{name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ},
            **{f"GIT_CONFIG_KEY_{index}": key for index, key in enumerate(settings)},
            **{f"GIT_CONFIG_VALUE_{index}": value for index, value in enumerate(settings.values())},
            "GIT_CONFIG_COUNT": str(len(settings)),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_SSH_COMMAND": "ssh -o BatchMode=yes",
            "CLONE_USER": self.user,
            "CLONE_PASSWORD": self.password,
        }

    def scrub(self, text: str) -> str:
        """Redacts the remote's URL and credentials from git's output, which may echo them."""
        for secret in filter(None, (self.url.rstrip("/"), self.password or self.user)):
            text = text.replace(secret, "…")
        return re.sub(r"://[^\s/]*@", "://", text)


async def _git(arguments: Sequence[str], remote: _Remote, into: Path, limits: CheckoutLimits) -> None:
    """Runs git and enforces size limits. No sandbox is needed: the URL is configured and no repository code runs."""
    async with Local().start(Command(["git", *arguments], into, Confinement(), remote.environment)) as git:
        git.stdin.close()
        code = None
        while code is None:
            with suppress(TimeoutError):
                code = await asyncio.wait_for(git.wait(), _MEASURE_SECONDS)
            await asyncio.to_thread(_check_size, into, limits)
    if code:
        lines = remote.scrub(git.stderr_tail).strip().splitlines()
        cause = next(
            (line for line in lines if line.startswith("fatal: ")), lines[-1] if lines else f"exit code {code}"
        )
        raise TurnFailed("CHECKOUT_FAILED", f"git could not clone the repository: {cause.removeprefix('fatal: ')}")


def _check_size(top: Path, limits: CheckoutLimits) -> None:
    size = entries = 0
    pending = [str(top)]
    while pending:
        with suppress(FileNotFoundError), os.scandir(pending.pop()) as folder:
            for entry in folder:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                size += entry.stat(follow_symlinks=False).st_size
                entries += 1
                limits.check(size, entries)
