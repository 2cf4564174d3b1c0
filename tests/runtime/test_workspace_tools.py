import asyncio
import os
import random
import threading

import jsonschema
import pytest

from tests.support.executors import bubblewrap_or_skip, working_in
from tests.support.waiting import soon
from wakeline_runtime.config.agents_schema import Confinement
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation.executors import Local
from wakeline_runtime.isolation.interface import Command
from wakeline_runtime.tools.workspace import WorkspaceTools, server, walking

BOM = b"\xef\xbb\xbf"


class Agent:
    def __init__(self, root, executor=None, **limits):
        confinement = Confinement(**limits)

        def run(argv):
            return executor.start(Command(argv, root, confinement, merges_stderr=True))

        self.root = root
        self.tools = WorkspaceTools(root, executor and run, confinement)

    def given(self, files):
        for path, content in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_bytes(content.encode() if isinstance(content, str) else content)

    async def gets(self, name, **arguments):
        result = await self.tools.call(name, arguments)
        assert not result.failed, result.text
        return result.text

    async def is_refused(self, name, **arguments):
        result = await self.tools.call(name, arguments)
        assert result.failed, result.text
        return result.text


@pytest.fixture
def root(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "file").write_text("private")
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def agent(root):
    return Agent(root)


@pytest.fixture(params=["bubblewrap", "local"])
def executor(request):
    return Local() if request.param == "local" else bubblewrap_or_skip()


async def test_tools_are_listed_with_their_idempotency(root, agent):
    specs = await Agent(root, Local()).tools.specs()
    assert [spec.name for spec in specs if not spec.is_idempotent] == ["edit_file", "run_command"]
    assert await agent.tools.specs() == specs[:-1]
    for spec in specs:
        jsonschema.Draft202012Validator.check_schema(spec.parameters)
        assert all("type" in field for field in spec.parameters["properties"].values())
    assert "no tool 'run_command'" in await agent.is_refused("run_command", command="true")


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("view_file", {"file": "a"}, "It takes: path, start_line, line_count"),
        ("view_file", {"path": 3}, "path: Input should be a valid string"),
        ("view_file", {"path": "a", "start_line": 0}, "start_line"),
        ("view_file", {"path": "a\0"}, "NUL"),
        ("view_file", {"path": "\ud800"}, "no such file"),
        ("view_file", {"path": "a", "\ud800": 1}, "was not run"),
        ("view_file", {"path": "a" * 300}, "too long"),
        ("view_file", {"path": "."}, "list_files"),
        ("write_file", {"path": ".", "content": ""}, "folder"),
        ("write_file", {"path": "a/", "content": ""}, "must name a file"),
        ("edit_file", {"path": "a", "old_text": "", "new_text": "b"}, "old_text"),
        ("search_files", {"pattern": ""}, "pattern"),
        ("search_files", {"pattern": "f("}, "set `literal`"),
        ("search_files", {"pattern": "(?<=a)b"}, "no lookaround"),
        ("search_files", {"pattern": ".{1000}"}, "too complex"),
        ("list_files", {"glob": "{a,b}" * 30}, "alternatives"),
        ("list_files", {"path": "missing"}, "no such file"),
    ],
)
async def test_an_invalid_call_gets_an_error_that_says_how_to_fix_it(agent, name, arguments, cause):
    assert cause in await agent.is_refused(name, **arguments)


async def test_no_path_escapes_the_workspace(agent, root):
    outside = root.parent / "outside"
    for name, target in {"up": "..", "absolute": outside, "file": "../outside/file", "new": outside / "new"}.items():
        (root / name).symlink_to(target)
    for path in ("../outside/file", "a/../../outside/file", f"{outside}/file", f"{root}/../outside/file", f"{root}2/a",
                 "up/outside/file", "absolute/file", "file", "new"):  # fmt: skip
        for name, arguments in {
            "view_file": {},
            "list_files": {},
            "search_files": {"pattern": "."},
            "edit_file": {"old_text": "private", "new_text": "changed"},
            "write_file": {"content": "changed"},
        }.items():
            assert "leads out" in await agent.is_refused(name, path=path, **arguments)
    assert await agent.gets("search_files", pattern="private") == "No matches."
    assert [path.read_text() for path in outside.iterdir()] == ["private"]


async def test_a_link_that_stays_inside_works(agent, root):
    agent.given({"a/b/file": "old"})
    for name, target in {"relative": "a/b", "absolute": root / "a/b/file", "loop": "loop"}.items():
        (root / name).symlink_to(target)
    for path in ("relative/file", "relative/../b/file", "absolute", f"{root}/a/b/file"):
        assert await agent.gets("view_file", path=path) == "1\told"
    result = await agent.tools.call("edit_file", {"path": "absolute", "old_text": "old", "new_text": "new"})
    assert result.trace.changed_paths == ["a/b/file"]
    assert (root / "absolute").is_symlink()
    assert "symbolic links" in await agent.is_refused("view_file", path="loop")


@pytest.mark.parametrize("swapped", ["folder", "folder/file"])
async def test_a_link_that_is_swapped_in_after_the_check_is_not_followed(agent, root, monkeypatch, swapped):
    agent.given({"folder/file": "ours"})
    real_open, once = os.open, threading.Lock()

    def swap_and_open(name, *arguments, **options):
        if name == os.path.basename(swapped) and once.acquire(blocking=False):  # noqa: PTH119
            (root / swapped).rename(root / "moved")
            (root / swapped).symlink_to(root.parent / swapped.replace("folder", "outside"))
        return real_open(name, *arguments, **options)

    monkeypatch.setattr(os, "open", swap_and_open)
    assert "cannot be used" in await agent.is_refused("view_file", path="folder/file")


async def test_a_workspace_that_became_a_link_ends_the_turn(agent, root):
    root.rmdir()
    root.symlink_to("outside")
    with pytest.raises(TurnFailed, match="link has taken its place"):
        await agent.gets("view_file", path="file")


async def test_special_files_do_not_block_the_tools(agent, root):
    agent.given({"image": b"\x89PNG\0text", "latin": b"caf\xe9 text", "a\nb": "", "empty": "", "huge": "text\n" * 8000})
    os.truncate(root / "huge", 2**40)
    os.mkfifo(root / "pipe")
    os.mkfifo(root / ".gitignore")
    assert "a pipe" in await agent.is_refused("view_file", path="pipe")
    assert "a pipe" in await agent.is_refused("write_file", path="pipe", content="")
    assert "binary file of 9 bytes" in await agent.is_refused("view_file", path="image")
    assert "8 MiB" in await agent.is_refused("edit_file", path="huge", old_text="text", new_text="")
    assert await agent.gets("view_file", path="empty") == "The file is empty."
    assert (await agent.gets("view_file", path="huge", line_count=1)).startswith("1\ttext\n[")
    assert "a\\nb (0 bytes)" in await agent.gets("list_files")
    found, note = (await agent.gets("search_files", pattern="text")).splitlines()
    assert found == "latin:1:caf\ufffd text"
    assert "over 16 MiB: huge" in note


async def test_cancelling_ends_a_long_read(agent, root):
    agent.given({"huge": "text\n" * 8000})
    os.truncate(root / "huge", 2**40)
    task = asyncio.create_task(agent.gets("view_file", path="huge", start_line=10**6))
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task], timeout=server._FILE_SECONDS / 2)
    assert task.cancelled()


async def test_a_file_is_viewed_in_pages(agent):
    agent.given({"a": BOM + b"one\r\n" + b"x" * 200_000 + b"\r\nthree", "wide": ("x" * 1000 + "\n") * 100})
    first, second, more = (await agent.gets("view_file", path="a", line_count=2, start_line=None)).splitlines()
    assert (first, second) == ("1\tone", "2\t" + "x" * 2000 + "[… the line goes on]")
    assert "start_line=3" in more
    assert await agent.gets("view_file", path="a", start_line=3) == "3\tthree"
    assert "last line is 3" in await agent.is_refused("view_file", path="a", start_line=4)
    assert (await agent.gets("view_file", path="wide")).endswith("start_line=48.]")


async def test_listing_follows_gitignore_globs_and_depth(agent):
    names = ".git/config", "build/out.py", "a.log", "src/b.log", "src/keep.log", "src/a.ts", "src/deep/b.py"
    agent.given(dict.fromkeys(names, "") | {".gitignore": BOM + b"build/\r\n\r\n*.log\r\n!\r\n"})
    agent.given({"src/.gitignore": "!keep.log"})

    async def listed(**arguments):
        return [line.split()[0] for line in (await agent.gets("list_files", **arguments)).splitlines()]

    assert await listed(depth=1) == [".gitignore", "src/"]
    assert await listed(path="src", glob="*.log") == ["src/keep.log"]
    assert await listed(glob="*.{py,ts}") == ["src/a.ts", "src/deep/b.py"]
    assert await listed(glob="src/*.py") == ["No"]
    assert await listed(glob="**/*.py", include_ignored=True) == ["build/out.py", "src/deep/b.py"]
    assert await listed(path="build") == ["build/out.py"]


async def test_lists_and_searches_come_in_pages(agent, monkeypatch):
    agent.given({f"{number:03}": "hit" for number in range(501)})
    assert (await agent.gets("list_files")).endswith("offset=500.]")
    assert await agent.gets("list_files", offset=500) == "500 (3 bytes)"
    page = (await agent.gets("search_files", pattern="hit", offset=100)).splitlines()
    assert (page[0], page[-2], page[-1][-12:]) == ("100:1:hit", "199:1:hit", "offset=200.]")
    monkeypatch.setattr(walking, "_MAX_ENTRIES", 10)
    assert "Not everything was looked at" in await agent.gets("search_files", pattern="miss")


async def test_a_search_gives_lines_and_traces_what_it_quoted(agent):
    agent.given({"a.py": BOM + b"def f():\r\n\r\n  F()\r\nend", "b.js": "x\n" * 40_000 + "y" * 99_000 + "f()", "c": ""})
    result = await agent.tools.call("search_files", {"pattern": r"^def .*:$"})
    assert result.text == "a.py:1:def f():"
    assert [(each.action, each.target) for each in result.trace.activities] == [
        ("search", "^def .*:$"),
        ("read", "a.py"),
    ]
    assert await agent.gets("search_files", pattern="F(", literal=True, context_lines=1, path="a.py") == (
        "a.py-2-\na.py:3:  F()\na.py-4-end\n--"
    )
    assert await agent.gets("search_files", pattern=r"F\(", ignore_case=True, glob="*.js") == (
        "b.js:40001:[…]" + "y" * 100 + "f()"
    )
    assert await agent.gets("search_files", pattern="^y+$", glob="*.js") == "No matches."


async def test_no_pattern_backtracks(agent):
    glob = "*a" * 30 + "*b"
    agent.given({"a" * 200: "a" * 5000 + "!", ".gitignore": glob})
    assert await agent.gets("search_files", pattern="^(a+)+$") == "No matches."
    assert await agent.gets("list_files", glob=glob) == "No files found."


async def test_an_edit_keeps_the_rest_of_the_file(agent, root):
    agent.given({"a": BOM + b"one\r\ntwo\r\ncaf\xe9\nfour\r\n"})
    (root / "a").chmod(0o750)
    with (root / "a").open("rb") as reader:
        edited = await agent.gets("edit_file", path="a", old_text="one\ntwo", new_text="1\n\\2")
        assert b"one" in reader.read()
    assert edited == "Edited a.\n1\t1\n2\t\\2\n3\tcaf\ufffd\n4\tfour"
    assert (root / "a").read_bytes() == BOM + b"1\r\n\\2\r\ncaf\xe9\nfour\r\n"
    await agent.gets("write_file", path="a", content="new\n")
    assert (root / "a").read_bytes() == BOM + b"new\r\n"
    assert (root / "a").stat().st_mode & 0o777 == 0o750
    assert list(root.iterdir()) == [root / "a"]


async def test_an_edit_is_the_same_whatever_the_line_endings(agent, root):
    chance = random.Random(0)
    for _ in range(60):
        text = "".join(chance.choices("ab\n", k=30))
        old = text[(start := chance.randrange(28)) : start + chance.randint(1, 3)]
        agent.given({"a": "".join(chance.choice(["\n", "\r\n"]) if c == "\n" else c for c in text)})
        await agent.gets("edit_file", path="a", old_text=old, new_text="x\ny", replace_all=True)
        assert (root / "a").read_bytes().replace(b"\r\n", b"\n").decode() == text.replace(old, "x\ny")


@pytest.mark.parametrize(
    ("old", "cause"), [("x = 1", "lines 1 and 2"), ("aa", "more than once"), ("  x", "whitespace"), ("y", "not in")]
)
async def test_an_ambiguous_edit_changes_nothing(agent, root, old, cause):
    agent.given({"a": "x = 1\n\tx = 1\naaa"})
    assert cause in await agent.is_refused("edit_file", path="a", old_text=old, new_text="z")
    assert (root / "a").read_text() == "x = 1\n\tx = 1\naaa"


async def test_concurrent_edits_are_all_kept(agent, root):
    assert await agent.gets("write_file", path="new/a", content="abcdefgh") == "Created new/a (8 bytes)."
    await asyncio.gather(*(agent.gets("edit_file", path="new/a", old_text=c, new_text=c.upper()) for c in "abcdefgh"))
    assert (root / "new/a").read_text() == "ABCDEFGH"


async def test_a_command_gives_its_output_and_its_changes(root, executor):
    agent = Agent(root, executor)
    agent.given({"kept": "", "edited": "", "removed": ""})
    command = r"cat; echo out; printf '\033[31merr\377\n' >&2; echo >edited; rm removed; touch new; sleep 600 & exit 2"
    result = await agent.tools.call("run_command", {"command": command})
    assert result.failed
    assert result.text == "out\nerr\ufffd\n[Exit code 2.]\n[Changed: edited, new, removed]"
    assert result.trace.changed_paths == ["edited", "new", "removed"]
    assert result.trace.activities[0].target == command
    assert not working_in(root)


async def test_a_command_is_bounded(root, executor):
    agent = Agent(root, executor)
    long = await agent.gets("run_command", command="seq 100000; seq 1100 | xargs touch")
    assert long.startswith("1\n2\n")
    assert "540,895 bytes left out" in long
    assert "\n100000\n[Exit code 0.]" in long
    assert long.endswith("and 1,080 more]")
    assert "output limit of 1,048,576 bytes" in await agent.is_refused("run_command", command="yes")
    hurried = Agent(root, executor, command_seconds=0.1)
    assert "time limit of 0.1 seconds" in await hurried.is_refused(
        "run_command", command="sleep 600", timeout_seconds=999
    )


async def test_a_command_killed_for_memory_reports_the_limit(root):
    agent = Agent(root, bubblewrap_or_skip(), memory_mib=32)
    command = "perl -e 'vec($held, 50e6, 8) = 1; sleep 600'"
    assert "memory limit of 32 MiB" in await agent.is_refused("run_command", command=command)


async def test_a_cancelled_command_can_clean_up(root, executor):
    command = "trap 'rm lock' TERM; sleep 600 & : >lock; wait"
    task = asyncio.create_task(Agent(root, executor).gets("run_command", command=command))
    await soon((root / "lock").exists)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not (root / "lock").exists()
    assert not working_in(root)
