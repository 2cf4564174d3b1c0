"""An agent searches, lists and reads the commit under review, and sees nothing that the policy hides."""

import json
from pathlib import Path

import httpx2
import pytest

import wakeline
from wakeline.publisher.v1 import service_pb2 as pb

FILES = {
    "README.md": "needle at the top\n",
    "src/app.py": "one\r\nneedle = 2\r\nthree\r\nneedle = 4\r\n",
    "src/deep/util.ts": "const needle = 1",
    "src/logo.png": b"needle\0",
    "src-old/app.py": "needle\n",
    "secrets/key.txt": "needle of the secret\n",
    "shortcut": Path("secrets/key.txt"),
}


def search(run, pattern, **fields):
    return run.tools.SearchRepository(pb.SearchRepositoryRequest(pattern=pattern, **fields))


def places(run, pattern, **fields):
    return [f"{match.path}:{match.line}" for match in search(run, pattern, **fields).matches]


def listed(run, **fields):
    return list(run.tools.ListFolder(pb.ListFolderRequest(**fields)).paths)


@pytest.fixture
def call_tool(platform):
    def call(run, name, query="", **arguments):
        answer = httpx2.post(
            f"{platform.status().services['github-publisher'].http}/mcp{query}",
            json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}},
            headers={"authorization": f"Bearer {run.token}", "accept": "application/json, text/event-stream"},
            trust_env=False,
            timeout=60,
        )
        return answer.json()["result"]["content"][0]["text"]

    return call


def test_search_finds_lines_of_text_files_and_never_reaches_an_ignored_one(attach_to):
    run = attach_to(FILES, {"app.txt": "new\n"}, ignored_paths=["secrets/"])
    everywhere = ["README.md:1", "src-old/app.py:1", "src/app.py:2", "src/app.py:4", "src/deep/util.ts:1"]
    assert places(run, "needle") == everywhere
    assert places(run, "needle", path="./src/") == everywhere[2:]
    assert places(run, r"\d$", path="src/app.py") == everywhere[2:4]
    assert places(run, "(?i)NEEDLE", glob="*.{ts,md}") == [everywhere[0], everywhere[-1]]
    assert places(run, r"top\s+\w") == places(run, "secret") == []
    (match,) = search(run, "const", context_lines=5).matches
    assert (list(match.lines_before), list(match.lines_after)) == ([], [])
    for path in ("secrets", "secrets/key.txt", "missing", "../src"):
        with pytest.raises(wakeline.NotFound, match="No file or folder"):
            search(run, "needle", path=path)
    for pattern, cause in [("(?<=a)b", "lookaround"), ("a(", "missing"), (r"(\pL{30}){30}", "pattern")]:
        with pytest.raises(wakeline.InvalidArgument, match=cause):
            search(run, pattern)
    with pytest.raises(wakeline.NotFound):
        run.tools.ReadFile(pb.ReadFileRequest(path="shortcut"))


@pytest.mark.parametrize("is_downloaded", [False, True])
def test_a_folder_is_listed_without_the_names_of_ignored_paths(attach_to, is_downloaded):
    run = attach_to(FILES, {"app.txt": "new\n"}, ignored_paths=["secrets/", "docs/"])
    if is_downloaded:
        search(run, "needle")
    assert listed(run) == ["README.md", "app.txt", "shortcut", "src-old/", "src/"]
    assert listed(run, path="src") == ["src/app.py", "src/deep/", "src/logo.png"]
    assert listed(run, glob="*.py") == ["src-old/app.py", "src/app.py"]
    assert listed(run, glob="*.txt") == ["app.txt"]


def test_a_folder_of_over_1000_files_is_paged_and_read_while_paths_are_ignored(attach_to):
    many = {f"many/{number:04}.txt": f"needle {number}\n" for number in range(1100)}
    run = attach_to(many, {"app.txt": "new\n"}, ignored_paths=["secrets/"])
    for side in ("SIDE_HEAD", "SIDE_BASE"):
        assert run.tools.ReadFile(pb.ReadFileRequest(path="many/1099.txt", side=side)).content == "needle 1099\n"
    paths, offset = [], 0
    while not paths or offset:
        page = run.tools.ListFolder(pb.ListFolderRequest(path="many", offset=offset))
        paths, offset = [*paths, *page.paths], page.next_offset
    assert paths == list(many)
    assert (search(run, "needle").next_offset, places(run, "needle", offset=1099)) == (50, ["many/1099.txt:1"])


def test_files_that_the_archive_omits_or_alters_are_read_as_committed(attach_to):
    attributes = {".gitattributes": "src/deep export-ignore\nREADME.md eol=crlf\n"}
    run = attach_to(FILES, attributes)
    assert list(search(run, "const").gaps) == [
        "Files not searched, as `export-ignore` keeps them out of GitHub's archive: src/deep/util.ts (1 in all)."
    ]
    assert listed(run, path="src/deep") == ["src/deep/util.ts"]
    for path in ("src/deep/util.ts", "README.md"):
        assert run.tools.ReadFile(pb.ReadFileRequest(path=path)).content == FILES[path]


def test_a_range_of_lines_is_read(attach):
    run = attach()

    def read(start, end):
        page = run.tools.ReadFile(pb.ReadFileRequest(path="app.txt", start_line=start, end_line=end))
        return page.content, page.next_start_line

    assert read(9, 10) == ("line 9\nten\n", 11)
    assert read(0, 1) == ("line 1\n", 2)
    assert read(100, 500) == read(100, 100) == ("line 100\n", 0)
    with pytest.raises(wakeline.InvalidArgument, match="end_line"):
        read(5, 4)


def test_search_and_listing_follow_the_rule_for_reading_files_unless_they_have_their_own(attach):
    run = attach(tools={"read_file": "TOOL_RULE_DENY", "list_folder": "TOOL_RULE_ALLOW"})
    with pytest.raises(wakeline.PermissionDenied):
        search(run, "line")
    assert listed(run) == ["app.txt", "docs/"]


def test_a_model_can_ask_for_numbered_text_and_programs_keep_json(attach_to, call_tool):
    run = attach_to(FILES, {"app.txt": "new\n"})

    def text(name, **arguments):
        return call_tool(run, name, "?results=text", **arguments).split("\n")

    assert text("read_file", path="src/app.py", start_line=2, end_line=3) == [
        "src/app.py, lines 2-3 of 4",
        "2\tneedle = 2",
        "3\tthree",
    ]
    assert text("search_repository", pattern="needle =", path="src/app.py", context_lines=2) == [
        "src/app.py",
        *["1-one", "2:needle = 2", "3-three", "4:needle = 4"],
    ]
    assert text("list_folder", path="src/deep") == ["src/deep/util.ts"]
    assert text("read_file", path="src/logo.png") == ["src/logo.png is binary."]
    assert json.loads(call_tool(run, "read_file", path="README.md"))["content"] == FILES["README.md"]


def test_over_mcp_one_huge_patch_hides_neither_the_page_token_nor_later_files(attach_to, call_tool):
    run = attach_to({}, {"a.ipynb": "A" * 240_000, "z.txt": "last\n"})
    first = call_tool(run, "read_pull_request", section="files")
    assert (len(first) < 1000, json.loads(first)["files"][0]["patch_missing"]) == (True, True)
    second = call_tool(run, "read_pull_request", section="files", page_token=json.loads(first)["next_page_token"])
    assert [file["path"] for file in json.loads(second)["files"]] == ["z.txt"]
