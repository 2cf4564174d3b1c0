"""Fills a private workspace with a repository's files."""

import asyncio
import os
import re
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote

from wakeline_runtime.config.profiles import Confinement, Repository
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation.executors import Local
from wakeline_runtime.isolation.process import Command
from wakeline_runtime.shield import run_in_thread
from wakeline_runtime.workspaces.archive import Limits, extract

_LIMITS = Limits()
_MEASURE_SECONDS = 2
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_AUTHORITIES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH")
_HANDED_ON = (*_PROXIES, *map(str.upper, _PROXIES), *_AUTHORITIES)
_WITH_USER = re.compile(r"(?P<scheme>[A-Za-z][\w+.-]*://)(?P<user>[^/:]*)(?::(?P<password>[^/]*))?@(?P<host>[^/@]*)")
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_ANSWER = r"""!answer() { printf 'username=%s\npassword=%s\n' "$CLONE_USER" "$CLONE_PASSWORD"; }; answer"""


async def unpack(chunks: AsyncIterator[bytes], into: Path, limits: Limits = _LIMITS) -> None:
    """Takes what `ReadArchive` streams: a gzipped tar with no top folder. An error of the stream's is not caught."""
    async with _bounded(limits):
        with tempfile.TemporaryFile(dir=into) as file:
            async for chunk in chunks:
                limits.check(file.tell() + len(chunk), 0)
                await asyncio.to_thread(file.write, chunk)
            file.seek(0)
            await run_in_thread(lambda is_cancelled: extract(file, into, limits, is_cancelled))


async def clone(repository: Repository, into: Path, limits: Limits = _LIMITS) -> None:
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
    async with _bounded(limits):
        for arguments in steps:
            await _git(arguments, remote, into, limits)


@asynccontextmanager
async def _bounded(limits: Limits) -> AsyncIterator[None]:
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
    """git never sees a credential in a URL, which it would store, print, and put on its helpers' command lines."""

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
            settings[f"credential.{self.origin}.helper"] = _ANSWER
        return {
            **{name: os.environ[name] for name in _HANDED_ON if name in os.environ},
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
        """A server can echo a credential, and a URL that is malformed may still hold one."""
        for secret in filter(None, (self.url.rstrip("/"), self.password or self.user)):
            text = text.replace(secret, "…")
        return re.sub(r"://[^\s/]*@", "://", text)


async def _git(arguments: Sequence[str], remote: _Remote, into: Path, limits: Limits) -> None:
    """The deployment chose the URL, and nothing of the repository's is run, so this needs no sandbox."""
    async with Local().start(Command(["git", *arguments], into, Confinement(), remote.environment)) as git:
        git.stdin.close()
        code = None
        while code is None:
            with suppress(TimeoutError):
                code = await asyncio.wait_for(git.wait(), _MEASURE_SECONDS)
            await asyncio.to_thread(_measure, into, limits)
    if code:
        said = remote.scrub(git.stderr_tail).strip().splitlines()
        cause = next((line for line in said if line.startswith("fatal: ")), said[-1] if said else f"exit code {code}")
        raise TurnFailed("CHECKOUT_FAILED", f"git could not clone the repository: {cause.removeprefix('fatal: ')}")


def _measure(top: Path, limits: Limits) -> None:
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
