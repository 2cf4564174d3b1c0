"""A commit is downloaded once, waited for only so long, kept apart by tenant, and searched quickly."""

import asyncio
import io
import tarfile
import time
from types import SimpleNamespace

import pytest

from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.pull_request_pb2 import ChangedFile
from wakeline_github_publisher.entities.git_tree import FILE, FOLDER, LINK, Tree
from wakeline_github_publisher.errors import FileTooLarge, RepositoryNotReady
from wakeline_github_publisher.github.errors import GitHubUnavailable
from wakeline_github_publisher.review_context.rule_files import folders_above
from wakeline_github_publisher.snapshots import cache
from wakeline_github_publisher.snapshots.cache import Key, SnapshotCache
from wakeline_github_publisher.snapshots.head import Head
from wakeline_github_publisher.snapshots.snapshot import Snapshot
from wakeline_github_publisher.tools import change_analysis
from wakeline_github_publisher.tools.commit_reader import CommitReader
from wakeline_sandbox.client import Effect, Fault

KEY = Key("tenant", "connection", 1, "a" * 40)


class Downloads:
    """Stands in for a repository, whose archive arrives once `released` is set."""

    def __init__(self):
        self.released, self.count, self.cut_at = asyncio.Event(), 0, None
        self.released.set()

    async def download(self, path, into, **limits):
        self.count += 1
        await self.released.wait()
        packed, member = io.BytesIO(), tarfile.TarInfo("top/a.txt")
        member.size = 5
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            archive.addfile(member, io.BytesIO(b"text\n"))
        into.write(packed.getvalue()[: self.cut_at])


async def test_a_download_outlasts_the_wait_for_it_and_serves_every_caller():
    snapshots, repository = SnapshotCache(), Downloads()
    repository.released.clear()
    with pytest.raises(RepositoryNotReady):
        await snapshots.get(KEY, repository, 0.01)
    repository.released.set()
    first, second = await asyncio.gather(*(snapshots.get(KEY, repository, 30) for _ in range(2)))
    assert (first.read("a.txt").text, first is second, repository.count) == ("text\n", True, 1)


async def test_a_damaged_archive_is_not_kept():
    snapshots, repository = SnapshotCache(), Downloads()
    repository.cut_at = -4
    with pytest.raises(GitHubUnavailable, match="damaged"):
        await snapshots.get(KEY, repository, 30)
    repository.cut_at = None
    assert await snapshots.get(KEY, repository, 30)


async def test_tenants_share_no_snapshot_and_erasing_one_drops_its_own():
    snapshots, repository, other = SnapshotCache(), Downloads(), KEY._replace(tenant="other")
    assert await snapshots.get(KEY, repository, 30) is not await snapshots.get(other, repository, 30)
    await snapshots.erase(KEY.tenant, "")
    assert (snapshots.peek(KEY), bool(snapshots.peek(other))) == (None, True)


async def test_one_tenants_slow_downloads_do_not_hold_up_another():
    snapshots, slow = SnapshotCache(), Downloads()
    slow.released.clear()
    waiting = [asyncio.create_task(snapshots.get(KEY._replace(commit=str(n)), slow, 30)) for n in range(10)]
    assert await snapshots.get(KEY._replace(tenant="other"), Downloads(), 30)
    slow.released.set()
    await asyncio.gather(*waiting)


async def test_the_least_recently_used_snapshot_makes_room(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 20 * 2**20)
    snapshots, keys = SnapshotCache(), [KEY._replace(commit=str(number)) for number in range(3)]
    for key in (keys[0], keys[1], keys[0], keys[2]):
        await snapshots.get(key, Downloads(), 30)
    assert [bool(snapshots.peek(key)) for key in keys] == [True, False, True]


async def test_a_file_that_a_truncated_tree_lacks_is_looked_up_folder_by_folder():
    trees = {"commit": [("a", FOLDER, "tree-a"), ("link", LINK, "1")], "tree-a": [("AGENTS.md", FILE, "2")]}

    async def request(method, path):
        rows = [dict(zip(("path", "mode", "sha"), row, strict=True)) for row in trees[path.rpartition("/")[2]]]
        return SimpleNamespace(json=lambda: {"tree": rows, "truncated": False})

    task = SimpleNamespace(task_id="task", run_id="run")
    call = SimpleNamespace(
        replay=None, caller=SimpleNamespace(tenant="tenant"), task=task, repository=SimpleNamespace(request=request)
    )
    reader, paths = CommitReader(None, None, SnapshotCache(), 1), ["AGENTS.md", "a/AGENTS.md", "link/AGENTS.md"]
    assert await reader.entries(call, "commit", Tree({}, truncated=True), paths) == {"a/AGENTS.md": (FILE, "2")}


async def test_a_file_whose_mode_is_unknown_is_not_fetched_while_paths_are_ignored():
    async def follow_the_link(*_):
        return "# 计算订单的总金额\n".encode("gbk")

    call = SimpleNamespace(
        replay=None,
        task=SimpleNamespace(head_sha="head"),
        authorization=SimpleNamespace(ignored=SimpleNamespace(globs=["keys/"])),
    )
    versions = change_analysis.Versions(SimpleNamespace(file=follow_the_link), call, Head(Tree({}, True)), "base")
    link = ChangedFile(path="a.ipynb", status="added", additions=1, patch="@@ -0,0 +1 @@\n+keys/a.py")
    assert (await change_analysis._show(versions, link, None, None)).patch == link.patch


def test_very_deep_paths_take_bounded_memory():
    paths = [f"{number}/{'a/' * 2000}file" for number in range(40)]
    assert sum(map(len, folders_above(paths))) < 2**20
    with pytest.raises(FileTooLarge, match="too deep"):
        Snapshot((tarfile.TarInfo(path), io.BytesIO()) for path in paths)


@pytest.mark.slow
def test_a_stalled_download_does_not_stall_the_context(attach, tenant):
    run = attach()
    tenant.sandbox.inject(Fault("GET", f"{run.pull.repository}/tarball/", Effect.HOLD))
    first, files = run.tools.ReadReviewContext(pb.ReadReviewContextRequest(), timeout=40)
    assert ("Uses outside the diff are not listed" in first.overview.gaps[0], len(files.files[0].hunks)) == (True, 2)
    tenant.sandbox.release()
    assert run.tools.SearchRepository(pb.SearchRepositoryRequest(pattern="fifty")).matches


@pytest.mark.slow
def test_30000_files_are_searched_in_under_a_second_after_the_first_search(attach_to):
    body = "".join(f"def step_{number}(value):\n    return transform(value, {number})\n\n" for number in range(60))
    files = {f"pkg{number // 100}/m{number}.py": f"{body}NAME_{number} = 1\n" for number in range(30_000)}
    run = attach_to(files, {"pkg0/m0.py": body.replace("step_1(value", "step_1(value, other")}, ignored_paths=["*.pem"])

    def timed(name, call):
        started = time.monotonic()
        result = call()
        print(f"{name}: {time.monotonic() - started:.2f} s")  # noqa: T201
        return result, time.monotonic() - started

    timed("context", lambda: list(run.tools.ReadReviewContext(pb.ReadReviewContextRequest(), timeout=120)))
    run.tools.SearchRepository(pb.SearchRepositoryRequest(pattern="first"))
    for pattern, glob, count in [("NAME_29999", "", 1), (r"(?i)\bname_\d*7777\b", "*.py", 3), ("value", "", 50)]:
        request = pb.SearchRepositoryRequest(pattern=pattern, glob=glob)
        found, seconds = timed(pattern, lambda request=request: run.tools.SearchRepository(request))
        assert (len(found.matches), seconds < 1) == (count, True)
