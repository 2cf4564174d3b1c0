"""Finds the PostgreSQL and RabbitMQ binaries on this machine, or downloads them from conda-forge."""

import asyncio
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import platformdirs

from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.host.files import make_public_folder
from wakeline_cli.host.server_os_user import is_root

CHANNEL = "conda-forge"
COMPLETE_MARKER = ".complete"
DOWNLOAD_SECONDS = 30 * 60
SOURCE_VARIABLE = "WAKELINE_SERVER_SOURCE"

_REASON_LENGTH = 200

Progress = Callable[[str], None]


class Source(StrEnum):
    AUTO = "auto"
    INSTALLED = "installed"
    CONDA_FORGE = CHANNEL

    @classmethod
    def from_environment(cls) -> "Source":
        try:
            return cls(os.environ.get(SOURCE_VARIABLE) or cls.AUTO)
        except ValueError:
            raise BadInput(f"{SOURCE_VARIABLE} must be one of {', '.join(cls)}.") from None


@dataclass(frozen=True)
class Package:
    title: str
    name: str
    version: str
    advice: str
    """The advice shown when the package is not installed and cannot be downloaded."""


def folders_containing(program: str, *patterns: str) -> Iterator[Path]:
    """Yields the folders that contain a program: first the one on PATH, then those that match the patterns."""
    if found := shutil.which(program):
        yield Path(found).resolve().parent
    for pattern in patterns:
        for path in sorted(Path("/").glob(f"{pattern.lstrip('/')}/{program}"), reverse=True):
            yield path.resolve().parent


async def download(package: Package, source: Source, progress: Progress) -> Path:
    """Downloads a package into the shared cache unless it is already there, and returns its install directory."""
    if source is Source.INSTALLED:
        raise CliError(f"Found no usable {package.title} on this machine. {package.advice}", ExitCode.UNAVAILABLE)
    prefix = _prefix(package)
    if (prefix / COMPLETE_MARKER).exists():
        return prefix
    try:
        async with asyncio.timeout(DOWNLOAD_SECONDS):
            failure = await _run_installer(package, prefix, progress)
    except TimeoutError:
        failure = f"not done after {DOWNLOAD_SECONDS // 60} minutes"
    if not (prefix / COMPLETE_MARKER).exists():
        raise CliError(
            f"Could not get {package.title} {package.version} from {CHANNEL}: {failure}. {package.advice}",
            ExitCode.UNAVAILABLE,
        )
    return prefix


def downloaded(package: Package, source: Source) -> Path | None:
    """Returns the package's install directory if it is already downloaded, otherwise None."""
    prefix = _prefix(package)
    return prefix if source is not Source.INSTALLED and (prefix / COMPLETE_MARKER).exists() else None


def _prefix(package: Package) -> Path:
    return _cache() / f"{package.name}-{package.version}"


def _cache() -> Path:
    if is_root():  # Root's own cache folder is closed to the user that runs the servers.
        return make_public_folder(platformdirs.site_cache_path("wakeline"))
    return platformdirs.user_cache_path("wakeline", ensure_exists=True)


async def _run_installer(package: Package, prefix: Path, progress: Progress) -> str:
    installer = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "wakeline_cli.embedded.conda_forge"),
        *(f"{package.name} {package.version}.*", prefix, package.title),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        umask=0o022,
    )
    try:
        while installer.stdout and (line := await installer.stdout.readline()):
            progress(line.decode(errors="replace").strip())
        _, errors = await installer.communicate()
    finally:
        with suppress(ProcessLookupError):
            installer.kill()
        await installer.wait()
    lines = errors.decode(errors="replace").splitlines() or ["the download was interrupted"]
    return lines[-1][:_REASON_LENGTH].rstrip(".")
