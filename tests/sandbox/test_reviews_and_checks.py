import httpx
import pytest

from tests.sandbox.harness import every_page


def review(github, *comments, **fields):
    inline = [{"path": "notes.txt", "body": "Look here.", **comment} for comment in comments]
    return github.post("/pulls/1/reviews", json={"event": "COMMENT", "comments": inline, **fields})


def start_check(github, pull, **fields):
    return github.post("/check-runs", json={"name": "review", "head_sha": pull.head_sha, **fields})


def test_comments_are_listed_in_order_with_their_authors(app, control, github, pull):
    for number in range(101):
        github.post("/issues/1/comments", json={"body": f"{number}\0"})
    control.comment(pull, "A person's", "someone")

    listed = every_page(github, "/issues/1/comments")

    assert [comment["body"] for comment in listed] == [*(f"{n}\0" for n in range(101)), "A person's"]
    assert [(c["user"]["login"], c["user"]["type"]) for c in listed[-2:]] == [
        (f"{app.slug}[bot]", "Bot"),
        ("someone", "User"),
    ]


@pytest.mark.parametrize(
    ("body", "status"),
    [("😀" * 65_536, 201), ("x" * 65_537, 422), (" ", 422), (7, 422)],
    ids=["longest", "too long", "blank", "not text"],
)
def test_comment_size_is_limited(github, body, status):
    assert github.post("/issues/1/comments", json={"body": body}).status_code == status


def test_invalid_requests_get_githubs_errors(github):
    assert github.post("/issues/1/comments", content="{").status_code == 400
    assert github.post("/issues/2/comments", json={"body": "Hello"}).status_code == 404
    assert github.delete("/pulls/1").json()["message"] == "Not Found"


def test_anchors_in_the_diff_are_accepted(control, github, pull):
    answer = review(
        github,
        {"line": 2},
        {"line": 34},
        {"line": 5, "side": "LEFT"},
        {"start_line": 28, "line": 31},
        {"start_line": 5, "start_side": "LEFT", "line": 5},
        {"position": 5},
    )

    assert answer.status_code == 200
    [stored] = control.published(pull).reviews
    assert [(c.start_line, c.line, c.side) for c in stored.comments] == [
        (None, 2, "RIGHT"),
        (None, 34, "RIGHT"),
        (None, 5, "LEFT"),
        (28, 31, "RIGHT"),
        (5, 5, "RIGHT"),
        (None, 5, "RIGHT"),
    ]


def test_one_bad_anchor_fails_the_whole_review(control, github, pull):
    for bad in [
        {},
        {"line": 0},
        {"line": 1},
        {"line": 9},
        {"line": 35},
        {"line": 34, "side": "LEFT"},
        {"line": 5, "side": "head"},
        {"start_line": 5, "line": 31},
        {"start_line": 6, "line": 5},
        {"start_line": 5, "line": 5},
        {"line": 1, "path": "untouched.txt"},
        {"line": 1, "path": "logo.png"},
        {"position": 99},
    ]:
        assert review(github, {"line": 5}, bad).status_code == 422, bad
    assert review(github, {"line": 5}, commit_id="0" * 40).status_code == 422
    assert review(github).status_code == 422
    assert control.published(pull).reviews == []


def test_only_the_pull_requests_list_gives_lines(github):
    review_id = review(github, {"line": 5}).json()["id"]

    [of_review] = github.get(f"/pulls/1/reviews/{review_id}/comments").json()
    [of_pull] = github.get("/pulls/1/comments").json()

    assert not {"line", "side"} & of_review.keys()
    assert (of_pull["id"], of_pull["line"], of_pull["side"]) == (of_review["id"], 5, "RIGHT")
    assert of_pull["diff_hunk"].endswith("-line 5\n+five")


def test_a_pending_review_blocks_another(github):
    assert github.post("/pulls/1/reviews", json={"body": "Unfinished"}).json()["state"] == "PENDING"
    assert review(github, {"line": 5}).status_code == 422


def test_a_completed_check_cannot_be_restarted(control, github, pull):
    url = start_check(github, pull, status="in_progress", external_id="marker").json()["url"]

    assert github.patch(url, json={"status": "completed"}).status_code == 422
    github.patch(url, json={"conclusion": "failure", "output": {"title": "2/5", "summary": "Faults."}})
    assert github.patch(url, json={"status": "in_progress"}).status_code == 422

    [check] = control.published(pull).checks
    assert (check.external_id, check.status, check.conclusion) == ("marker", "completed", "failure")
    assert (check.title, check.summary) == ("2/5", "Faults.")


def test_a_checks_summary_is_limited_in_bytes(github, pull):
    assert start_check(github, pull, output={"title": "t", "summary": "x" * 65_535}).status_code == 201
    assert start_check(github, pull, output={"title": "t", "summary": "😀" * 16_384}).status_code == 422
    assert start_check(github, pull, head_sha="0" * 40).status_code == 422


def test_checks_are_listed_by_commit_and_only_the_latest_by_default(app, github, pull):
    first, second, other = (start_check(github, pull, name=name).json()["id"] for name in "aab")

    def listed(**query):
        answer = github.get(f"/commits/{pull.head_sha}/check-runs", params=query).json()
        return [check["id"] for check in answer["check_runs"]]

    assert listed() == listed(app_id=app.app_id) == [other, second]
    assert listed(check_name="a", filter="all") == [second, first]
    assert listed(app_id=1) == []


def test_published_links_open_and_are_escaped(control, github, pull):
    markup = "<script>alert(1)</script>"
    github.post("/issues/1/comments", json={"body": markup})
    review(github, {"line": 5, "body": markup}, body=markup)
    start_check(github, pull, name=markup, output={"title": markup, "summary": markup})
    published = control.published(pull)

    for item in (*published.comments, *published.reviews, *published.reviews[0].comments, *published.checks):
        page, anchor = httpx.get(item.html_url, trust_env=False).text, httpx.URL(item.html_url).fragment
        assert "&lt;script&gt;" in page
        assert "<script>" not in page
        assert "<b>" not in page
        assert not anchor or f'id="{anchor}"' in page
    assert github.get(pull.html_url, headers={"Host": "rebound.invalid"}).status_code == 421


def test_a_page_opens_only_with_its_own_key(control, github, pull):
    start_check(github, pull)
    issue = control.open_issue(pull.repository.partition("/")[2], "A private title", deliver=False)
    links = [pull.html_url, issue.html_url, control.published(pull).checks[0].html_url]
    missing = httpx.get(pull.html_url.replace(pull.repository, "no/such"), trust_env=False)

    for link, other in zip(links, [*links[1:], links[0]], strict=True):
        assert httpx.get(link, trust_env=False).status_code == 200
        for query in ("", "key=", "key=é", other.partition("?")[2]):
            refused = httpx.get(f"{link.partition('?')[0]}?{query}", trust_env=False)
            assert (refused.status_code, refused.text) == (404, missing.text)
