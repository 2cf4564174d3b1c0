import pytest

from tests.sandbox.harness import repository_caller
from wakeline_sandbox.changes import snapshot

pytestmark = pytest.mark.usefixtures("openapi_checked")

DIFF = {"Accept": "application/vnd.github.diff"}


@pytest.fixture
def pull(control, repository):
    repository.commit({"base.txt": "base\n"})
    repository.branch("topic")
    repository.commit({"first.txt": "first\n"})
    with snapshot(repository.path) as change:
        return control.open_pull_request(change, installation_id=control.install(), deliver=False)


@pytest.fixture
def push(control, repository, pull):
    def push(**options):
        with snapshot(repository.path) as change:
            return control.push(pull, change, deliver=False, **options).head_sha

    return push


def compare(github, base, head):
    answer = github.get(f"/compare/{base}...{head}").json()
    return answer["status"], answer["merge_base_commit"]["sha"], [file["filename"] for file in answer["files"]]


def test_any_two_head_commits_can_be_compared(github, pull, push, repository):
    repository.commit({"second.txt": "second\n"})
    repository.commit({"third.txt": "third\n"})
    later = push()
    assert compare(github, pull.head_sha, later) == ("ahead", pull.head_sha, ["second.txt", "third.txt"])
    assert compare(github, later, pull.head_sha) == ("behind", pull.head_sha, [])

    repository.git("reset", "--hard", "main")
    repository.commit({"other.txt": "other\n"})
    assert compare(github, later, push(force=True)) == ("diverged", repository.git("rev-parse", "main"), ["other.txt"])


def test_the_base_moves_on_from_the_merge_base(app, control, pull, repository):
    repository.git("switch", "main")
    merge_base, tip = repository.git("rev-parse", "HEAD"), repository.commit({"base.txt": "moved\n"})
    with snapshot(repository.path, base="HEAD~1") as change:
        control.move_base(pull, change)

    with repository_caller(app, pull) as github:
        assert github.get("/pulls/1").json()["base"]["sha"] == tip
        assert compare(github, tip, pull.head_sha) == ("diverged", merge_base, ["first.txt"])
        assert [file["filename"] for file in github.get("/pulls/1/files").json()] == ["first.txt"]


def test_a_comparison_and_a_diff_stop_at_300_files(github, pull, push, repository):
    assert github.get("/pulls/1", headers=DIFF).text.startswith("diff --git a/first.txt b/first.txt")
    repository.commit({f"many/{number}.txt": f"{number}\n" for number in range(301)})

    assert len(compare(github, pull.head_sha, push())[2]) == 300
    assert github.get("/pulls/1", headers=DIFF).status_code == 406


@pytest.mark.parametrize(("update", "status"), [("rebase", "diverged"), ("merge", "ahead")])
def test_updating_a_branch_brings_other_peoples_files_into_the_comparison(
    github, pull, push, repository, update, status
):
    old_base = repository.git("rev-parse", "main")
    repository.git("switch", "main")
    new_base = repository.commit({"theirs.txt": "theirs\n"})
    repository.git("switch", "topic")
    repository.git(update, "main")
    repository.commit({"second.txt": "second\n"})
    head = push(force=update == "rebase")

    answer = github.get(f"/compare/{pull.head_sha}...{head}").json()
    assert (answer["status"], "theirs.txt" in [file["filename"] for file in answer["files"]]) == (status, True)
    assert any(len(commit["parents"]) == 2 for commit in answer["commits"]) == (update == "merge")
    assert compare(github, new_base, head) == ("ahead", new_base, ["first.txt", "second.txt"])
    assert compare(github, new_base, pull.head_sha) == ("diverged", old_base, ["first.txt"])


def test_a_retarget_keeps_the_head_and_a_lagging_api_shows_the_old_diff(control, github, pull, push, repository):
    repository.git("branch", "parent")
    repository.commit({"second.txt": "second\n"})
    head = push()
    with snapshot(repository.path, base="parent") as change:
        control.retarget(pull, change, deliver=False)

    def shown():
        found = github.get("/pulls/1").json()
        return found["head"]["sha"], found["base"]["ref"], len(github.get("/pulls/1/files").json())

    control.start_lag(pull)
    assert shown() == (head, "main", 2)
    control.end_lag(pull)
    assert shown() == (head, "parent", 1)
