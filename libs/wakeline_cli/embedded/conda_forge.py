"""Installs one package from conda-forge: `python -m wakeline_cli.embedded.conda_forge SPEC PREFIX TITLE`.

It is a program of its own so that a download can be cancelled at once, and has its own umask.
Progress goes to stdout, and the reason for a failure is the last line on stderr.
"""

import asyncio
import shutil
import sys
from pathlib import Path

import rattler

from wakeline_cli.embedded.binaries import CHANNEL, COMPLETE_MARKER, DOWNLOAD_SECONDS
from wakeline_cli.host.locks import Lock, Mode


def install_once(spec: str, prefix: Path, title: str) -> None:
    with Lock(prefix.with_name(f"{prefix.name}.lock")) as lock:
        if not lock.try_acquire(Mode.EXCLUSIVE):
            _print_progress(f"Waiting for another command's download of {title}")
            lock.acquire(Mode.EXCLUSIVE, timeout=DOWNLOAD_SECONDS)
        if (prefix / COMPLETE_MARKER).exists():
            return
        # The prefix is written into the programs, so it cannot be built elsewhere and renamed.
        shutil.rmtree(prefix, ignore_errors=True)
        downloads = prefix.with_name(f"{prefix.name}.downloads")
        asyncio.run(_install(spec, prefix, downloads, title))
        (prefix / COMPLETE_MARKER).touch()
        shutil.rmtree(downloads)


async def _install(spec: str, prefix: Path, downloads: Path, title: str) -> None:
    _print_progress(f"Looking up {title} on {CHANNEL}")
    records = await rattler.solve(
        [CHANNEL],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    version = next(record.version for record in records if record.name.normalized == spec.split()[0])
    megabytes = sum(record.size or 0 for record in records) / 1e6
    _print_progress(f"Downloading {title} {version} from {CHANNEL} ({megabytes:.0f} MB, once) into {prefix}")
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


def _print_progress(text: str) -> None:
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()


if __name__ == "__main__":
    try:
        install_once(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
    except Exception as error:  # rattler's errors share no base class.
        sys.exit(" ".join(str(error).split()))
