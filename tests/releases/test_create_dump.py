"""Tests the cases in which `make dump` refuses to write a dump."""

import subprocess

import pytest

from tests.releases.create_dump import Refused, version_to_dump
from tests.releases.dump_and_load_schemas import unexplained_empty_tables
from tests.releases.release_folder import every_release
from tests.support.git_repositories import Repository


def test_there_is_a_dump():
    assert every_release()


def test_only_the_current_version_is_dumped_and_only_until_it_is_tagged(tmp_path):
    Repository(tmp_path).commit({"pyproject.toml": '[project]\nversion = "0.2.0"\n'})
    assert version_to_dump(tmp_path) == version_to_dump(tmp_path, "0.2.0") == "0.2.0"
    with pytest.raises(Refused, match=r"only 0\.1\.0 itself"):
        version_to_dump(tmp_path, "0.1.0")
    subprocess.run(["git", "-C", tmp_path, "update-ref", "refs/tags/v0.2.0", "HEAD"], check=True)
    with pytest.raises(Refused, match="is tagged"):
        version_to_dump(tmp_path)


def test_an_empty_table_needs_a_reason():
    rows = {"runtime.runs": "", "runtime.events": "one\n", "session_history.search_queue": ""}
    dump = "".join(f"COPY {table} (tenant_id) FROM stdin;\n{held}\\.\n" for table, held in rows.items())
    assert unexplained_empty_tables(dump) == ["runtime.runs"]
