import asyncio
import base64
import gzip
import http.server
import os
import subprocess
import tarfile
import threading

import pytest

from wakeline_chassis.errors import InvalidArgument
from wakeline_runtime.config.agents_schema import Repository
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.workspaces.checkout import clone, unpack
from wakeline_runtime.workspaces.extract_tarball import CheckoutLimits
from wakeline_runtime.workspaces.folders import Workspaces
from wakeline_runtime.workspaces.paths import check_path, folder_name

IDS = ["acme", "ACME", "é", "e\u0301", "..", ".", "a/b", "a-b", "語" * 85, "x" * 256, "x" * 255 + "y", "id", " a\u2028"]


@pytest.fixture
def workspaces(tmp_path):
    return Workspaces(tmp_path / "root")


@pytest.fixture
def into(tmp_path):
    (tmp_path / "into").mkdir()
    return tmp_path / "into"


async def failure(work):
    with pytest.raises(TurnFailed) as raised:
        await work
    return f"{raised.value.reason}: {raised.value.message}"


@pytest.mark.parametrize(("path", "normal"), [("a//b/./c/", "a/b/c"), ("./", "."), ("..a/b..", "..a/b..")])
def test_a_path_is_normalized(path, normal):
    assert check_path(path) == normal


@pytest.mark.parametrize(
    ("path", "cause"),
    [("/a", "absolute"), ("a/../b", r"`\.\.`"), ("a\0", "NUL"), ("é" * 128, "255 bytes"), ("a/" * 513, "1,024")],
    ids=["absolute", "parent", "nul", "long part", "long"],
)
def test_a_bad_path_is_refused_with_its_cause(path, cause):
    with pytest.raises(InvalidArgument, match=cause):
        check_path(path)


async def test_any_id_gets_a_folder_of_its_own_and_is_found_again(workspaces):
    folders = [await workspaces.private(name, name, create=True) for name in IDS]
    assert len({str(folder).casefold() for folder in folders}) == len(IDS)
    assert all(folder.parents[3] == workspaces.root for folder in folders)
    (workspaces.root / "lost+found").mkdir()
    assert await workspaces.private_executions() == {name: [name] for name in IDS}
    assert folder_name("Zoë@Example.com").startswith("zoe-example-com.")
    assert workspaces.root.stat().st_mode & 0o777 == 0o700


async def test_nothing_is_created_until_it_is_needed(workspaces):
    assert await workspaces.private_executions() == {}
    await workspaces.remove_private("acme", "one")
    await workspaces.remove_owner("acme", "author")
    await workspaces.remove_tenant("acme")
    assert "WORKSPACE_LOST" in await failure(workspaces.private("acme", "one", create=False))
    assert "WORKSPACE_LOST" in await failure(workspaces.owned("acme", "author", "notes", create=False))
    assert not workspaces.root.exists()


async def test_a_planted_symlink_cannot_reach_another_users_folder(workspaces):
    theirs = await workspaces.owned("acme", "colleague", "notes", create=True)
    ours = await workspaces.owned("acme", "author", ".", create=True)
    (ours / "link").symlink_to(theirs)
    for path in ("link", "link/new"):
        assert "symbolic link" in await failure(workspaces.owned("acme", "author", path, create=True))
    assert not list(theirs.iterdir())
    assert not (await workspaces.home("acme", "author", "coder")).is_relative_to(ours)


async def test_the_root_itself_may_be_a_link(into, tmp_path):
    (tmp_path / "link").symlink_to(into)
    assert (await Workspaces(tmp_path / "link").private("acme", "one", create=True)).is_relative_to(into)


async def test_a_private_workspace_appears_only_once_filled(workspaces):
    async def half(folder):
        (folder / "half").touch()
        assert "WORKSPACE_LOST" in await failure(workspaces.private("acme", "one", create=False))
        raise TurnFailed("CHECKOUT_FAILED", "Cut short.")

    async def whole(folder):
        (folder / "whole").touch()

    async def overtaken(folder):
        (folder / "late").touch()
        await workspaces.private("acme", "one", create=True, fill=whole)

    assert "Cut short" in await failure(workspaces.private("acme", "one", create=True, fill=half))
    folder = await workspaces.private("acme", "one", create=True, fill=overtaken)
    assert await workspaces.private("acme", "one", create=True, fill=half) == folder
    assert sorted(path.name for path in folder.parent.rglob("*")) == ["id", "whole", "workspace"]


async def test_removal_copes_with_what_an_agent_leaves(workspaces, into):
    folder = await workspaces.private("acme", "one", create=True)
    await workspaces.private_home("acme", "one")
    await workspaces.private_home("acme", "two")
    (into / "kept").touch()
    (folder / "link").symlink_to(into)
    os.mkfifo(folder / "pipe")
    current = os.open(folder, os.O_RDONLY)
    for _ in range(1100):
        os.mkdir("deeper", dir_fd=current)
        parent, current = current, os.open("deeper", os.O_RDONLY, dir_fd=current)
        os.fchmod(parent, 0)
        os.close(parent)
    os.close(current)
    await workspaces.remove_private("acme", "one")
    assert not folder.parent.exists()
    assert (into / "kept").exists()
    assert await workspaces.private_executions() == {"acme": ["two"]}


async def test_removing_an_owner_or_a_tenant_spares_the_others(workspaces):
    owners = [("acme", "author"), ("acme", "colleague"), ("other", "author")]
    folders = [await workspaces.owned(*owner, "notes", create=True) for owner in owners]
    folders.append(await workspaces.home("acme", "author", "coder"))
    await workspaces.remove_owner("acme", "author")
    assert [folder.exists() for folder in folders] == [False, True, True, False]
    await workspaces.remove_tenant("acme")
    assert [folder.exists() for folder in folders] == [False, False, True, False]


def member(name, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info.tobuf() + content + bytes(-len(content) % 512)


def link(name, target):
    return member(name, type=tarfile.SYMTYPE, linkname=target)


def archive(*members):
    return gzip.compress(b"".join(members) + bytes(10240), mtime=0)


async def streamed(data):
    for start in range(0, len(data), 100):
        yield data[start : start + 100]


async def test_an_archive_is_unpacked(into):
    members = member("src/é.py", b"x" * 100_000), member("run", mode=0o4777), link("src/run", "../run")
    await unpack(streamed(archive(*members)), into)
    assert sorted(str(path.relative_to(into)) for path in into.rglob("*")) == ["run", "src", "src/run", "src/é.py"]
    assert (into / "src/é.py").read_bytes() == b"x" * 100_000
    assert (into / "src/run").stat().st_mode & 0o7722 == 0o700


BAD_ARCHIVES = {
    "parent": (archive(member("../escaped")), "no path that a commit can hold"),
    "absolute": (archive(member("/escaped")), "no path that a commit can hold"),
    "git": (archive(member(".GIT/config")), "no path that a commit can hold"),
    "through a link": (archive(link("up", ".."), member("up/escaped")), "under a file or a link"),
    "hard link": (archive(member("a", type=tarfile.LNKTYPE, linkname="../escaped")), "no plain file"),
    "pipe": (archive(member("a", type=tarfile.FIFOTYPE)), "no plain file"),
    "device": (archive(member("a", type=tarfile.CHRTYPE)), "no plain file"),
    "large": (archive(member("a", size=2**32)), "CHECKOUT_TOO_LARGE"),
    "many": (archive(*(member(f"{number}/a/b/c") for number in range(30))), "CHECKOUT_TOO_LARGE"),
    "deep": (archive(member("a/" * 200 + "a")), "128 folders deep"),
    "long name": (archive(member("a" * 300)), "too long"),
    "long header": (archive(member("a" * 100_000)), "header is too long"),
    "cut": (archive(member("a", b"text"))[:-6], "damaged"),
    "bad header": (archive(member("a"), b"?" * 512, member("b")), "damaged"),
    "not gzip": (b"<html>", "damaged"),
    "empty": (b"", "damaged"),
}


@pytest.mark.parametrize("case", BAD_ARCHIVES)
async def test_a_bad_archive_is_refused(into, case):
    data, cause = BAD_ARCHIVES[case]
    assert cause in await failure(unpack(streamed(data), into, CheckoutLimits(size=2**20, entries=100)))
    assert list(into.parent.iterdir()) == [into]


async def test_a_file_is_not_written_through_a_link_of_its_name(into):
    await unpack(streamed(archive(link("a", "../escaped"), member("a", b"text"))), into)
    assert list(into.parent.iterdir()) == [into]


async def test_a_stalled_archive_stream_times_out(into):
    async def stalled():
        yield await asyncio.Future()

    assert "more than 0.01 seconds" in await failure(unpack(stalled(), into, CheckoutLimits(seconds=0.01)))


def git(folder, *arguments):
    identity = ["-c", "user.name=author", "-c", "user.email=author@example.invalid"]
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True).strip()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    git(folder, "init", "-q")
    for version in ("one", "two"):
        (folder / "version").write_text(version)
        git(folder, "add", ".")
        git(folder, "commit", "-qm", version)
        git(folder, "branch", version)
    return folder


@pytest.mark.parametrize(("ref", "version"), [(None, "two"), ("one", "one"), ("a commit", "one")])
async def test_a_clone_is_shallow_and_at_its_ref(source, into, ref, version):
    await clone(Repository(url=str(source), ref=git(source, "rev-parse", "one") if ref == "a commit" else ref), into)
    assert (into / "version").read_text() == version
    assert git(into, "rev-list", "--count", "HEAD") == "1"


async def test_a_failed_clone_reports_its_cause(source, into):
    assert "three not found" in await failure(clone(Repository(url=str(source), ref="three"), into))
    assert "CHECKOUT_TOO_LARGE" in await failure(clone(Repository(url=str(source)), into, CheckoutLimits(entries=3)))


@pytest.fixture
def private_host(source, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            if self.headers["Authorization"] != "Basic " + base64.b64encode(b"author:made/up").decode():
                self.wfile.write(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic\r\n\r\n")
                return
            path, _, query = self.path.partition("?")
            env = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(source),
                "GIT_HTTP_EXPORT_ALL": "1",
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "REQUEST_METHOD": self.command,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            }
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            done = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True, check=False)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + done.stdout)

        do_GET = do_POST = answer  # noqa: N815

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


async def test_a_credential_is_used_and_left_nowhere(private_host, into):
    refused = await failure(clone(Repository(url=f"http://author:mistaken@{private_host}/.git"), into))
    assert "Authentication failed" in refused
    assert "mistaken" not in refused
    assert "prompts disabled" in await failure(clone(Repository(url=f"http://{private_host}/.git"), into))
    await clone(Repository(url=f"http://author:made%2Fup@{private_host}/.git"), into)
    assert (into / "version").read_text() == "two"
    assert not [path for path in into.rglob("*") if path.is_file() and b"made" in path.read_bytes()]
