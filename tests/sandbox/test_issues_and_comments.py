import pytest

from tests.sandbox.harness import repository_caller
from wakeline_sandbox.changes import snapshot

pytestmark = pytest.mark.usefixtures("openapi_checked")

THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 1, after: $after) {
    nodes { id isResolved comments(first: 1) { nodes { fullDatabaseId } } } pageInfo { hasNextPage endCursor }
  } } }
}"""
RESOLVE = "mutation($threadId: ID!) { resolveReviewThread(input: {threadId: $threadId}) { thread { id } } }"


def comment_on(github, *lines, **review):
    inline = [{"path": "notes.txt", "line": line, "body": "Here"} for line in lines]
    return github.post("/pulls/1/reviews", json={"event": "COMMENT", "comments": inline} | review)


def inline_ids(github):
    return [comment["id"] for comment in github.get("/pulls/1/comments").json()]


def test_issues_share_numbers_and_routes_with_pull_requests(app, control, github, pull, last_webhook):
    issue = control.open_issue(pull.repository.partition("/")[2], "It breaks", "Why?", labels=["bug"])
    event, payload = last_webhook()
    assert (event, issue.number, payload["issue"]) == ("issues.opened", 2, github.get("/issues/2").json())
    assert ("pull_request" in github.get("/issues/1").json(), "pull_request" in payload["issue"]) == (True, False)
    assert [label["name"] for label in payload["issue"]["labels"]] == ["bug"]
    assert github.get("/pulls/2").status_code == 404

    github.post("/issues/2/comments", json={"body": "Because."})
    assert [comment.body for comment in control.published(issue).comments] == ["Because."]
    with repository_caller(app, pull, permissions={"pull_requests": "write"}) as narrowed:
        assert narrowed.post("/issues/2/comments", json={"body": "Again."}).status_code == 403


def test_each_user_action_updates_the_pull_request_and_sends_its_webhook(control, github, pull, last_webhook):
    for act, action, field, value in (
        (control.convert_to_draft, "converted_to_draft", "draft", True),
        (control.ready_for_review, "ready_for_review", "draft", False),
        (control.close_issue, "closed", "state", "closed"),
        (control.reopen, "reopened", "state", "open"),
    ):
        assert act(pull).delivery_status == 202
        assert (last_webhook()[0], github.get("/pulls/1").json()[field]) == (f"pull_request.{action}", value)
    control.add_label(pull, "wip")
    assert github.get("/pulls/1").json()["labels"] == [last_webhook()[1]["label"]]
    control.remove_label(pull, "wip")
    assert github.get("/pulls/1").json()["labels"] == []


def test_a_check_is_requested_again(control, github, pull, last_webhook):
    check = github.post("/check-runs", json={"name": "review", "head_sha": pull.head_sha}).json()
    control.rerequest_check(pull, check["id"])

    event, payload = last_webhook()
    assert (event, payload["check_run"]["id"]) == ("check_run.rerequested", check["id"])
    assert [each["number"] for each in payload["check_run"]["pull_requests"]] == [1]


def test_a_comment_is_edited_until_it_is_deleted(control, github, pull):
    first, second = (github.post("/issues/1/comments", json={"body": "Hello"}).json() for _ in range(2))

    assert github.patch(first["url"], json={"body": "Edited"}).json() == github.get(first["url"]).json()
    assert [comment.body for comment in control.published(pull).comments] == ["Edited", "Hello"]
    assert github.delete(first["url"]).status_code == 204
    control.delete_comment(pull, second["id"])
    for url in (first["url"], second["url"]):
        assert (github.patch(url, json={"body": "Late"}).status_code, github.delete(url).status_code) == (404, 404)


def test_a_thread_takes_replies(control, github, pull, last_webhook):
    comment_on(github, 5)
    (root,) = inline_ids(github)
    asked = control.reply(pull, root, "Why?", deliver=True)
    event, payload = last_webhook()
    assert (event, payload["comment"]["in_reply_to_id"]) == ("pull_request_review_comment.created", root)

    assert github.post(f"/pulls/1/comments/{asked.id}/replies", json={"body": "No."}).status_code == 422
    answer = github.post(f"/pulls/1/comments/{root}/replies", json={"body": "Because"}).json()
    github.patch(answer["url"], json={"body": "Because."})
    published = control.published(pull)
    assert [(each.body, each.in_reply_to_id) for each in published.replies] == [("Why?", root), ("Because.", root)]
    assert (len(published.reviews), len(github.get("/pulls/1/reviews").json())) == (1, 3)
    assert github.delete(answer["url"]).status_code == 204
    assert inline_ids(github) == [root, asked.id]


def test_a_reaction_is_made_once_and_withdrawn(control, github, pull, last_webhook):
    comment_on(github, 5)
    comment = control.comment(pull, "@wakeline", deliver=True)
    assert (last_webhook()[0], comment.delivery_status) == ("issue_comment.created", 202)

    for subject in ("/issues/1", f"/issues/comments/{comment.id}", f"/pulls/comments/{inline_ids(github)[0]}"):
        first, again = (github.post(f"{subject}/reactions", json={"content": "eyes"}) for _ in range(2))
        assert (first.status_code, again.status_code, again.json()) == (201, 200, first.json())
        (reaction,) = control.published(pull).reactions
        assert github.delete(f"{subject}/reactions/{reaction.id}").status_code == 204
    assert control.published(pull).reactions == []


def test_the_app_gives_no_verdict_on_its_own_pull_request(app, control, github, two_hunks):
    own = control.open_pull_request(
        two_hunks, installation_id=control.install(), author=control.account(f"{app.slug}[bot]"), deliver=False
    )
    with repository_caller(app, own) as on_own:
        for event, state in (("APPROVE", "APPROVED"), ("REQUEST_CHANGES", "CHANGES_REQUESTED")):
            assert comment_on(github, event=event, body="Verdict").json()["state"] == state
            assert comment_on(on_own, event=event, body="Verdict").status_code == 422
        assert comment_on(on_own, 5).status_code == 200


def test_a_pending_review_is_its_authors_until_deleted(control, github, pull):
    pending = control.leave_pending_review(pull)
    as_person = {"Authorization": f"Bearer {control.personal_token()}"}

    assert [review["state"] for review in github.get("/pulls/1/reviews").json()] == ["PENDING"]
    assert github.get("/pulls/1/reviews", headers=as_person).json() == []
    assert comment_on(github, 5).status_code == 422
    assert github.delete(f"/pulls/1/reviews/{pending}").status_code == 200
    assert github.delete(f"/pulls/1/reviews/{comment_on(github, 5).json()['id']}").status_code == 422


def test_one_refused_anchor_fails_a_review_pending_or_not(control, github, pull):
    control.refuse_anchor(pull, "notes.txt", 5)

    assert comment_on(github, 4, 5).status_code == 422
    pending = {"comments": [{"path": "notes.txt", "line": 5, "body": "Here"}]}
    assert github.post("/pulls/1/reviews", json=pending).status_code == 422
    assert comment_on(github, 4).status_code == 200


@pytest.mark.parametrize(("contents", "errors"), [("write", []), ("read", ["FORBIDDEN"])])
def test_resolving_a_thread_needs_write_access_to_contents(app, control, two_hunks, contents, errors):
    installation = control.install({"pull_requests": "write", "contents": contents})
    pull = control.open_pull_request(two_hunks, installation_id=installation, deliver=False)
    owner, name = pull.repository.split("/")
    with repository_caller(app, pull) as github:

        def ask(query, **variables):
            url = app.api_url.replace("/v3", "/graphql")
            return github.post(url, json={"query": query, "variables": variables}).raise_for_status().json()

        def threads(after=None):
            answer = ask(THREADS, owner=owner, name=name, number=1, after=after)
            return answer["data"]["repository"]["pullRequest"]["reviewThreads"]

        comment_on(github, 4, 5)
        first, second = inline_ids(github)
        control.reply(pull, first, "Not a thread of its own")
        opening = threads()
        closing = threads(opening["pageInfo"]["endCursor"])
        assert (opening["pageInfo"]["hasNextPage"], closing["pageInfo"]["hasNextPage"]) == (True, False)
        assert [each["fullDatabaseId"] for each in closing["nodes"][0]["comments"]["nodes"]] == [str(second)]

        answer = ask(RESOLVE, threadId=opening["nodes"][0]["id"])
        assert [error["type"] for error in answer.get("errors", [])] == errors
        assert threads()["nodes"][0]["isResolved"] == (not errors)
        assert control.published(pull).resolved_threads == ([] if errors else [first])


def test_a_comment_follows_its_line_until_that_changes(app, control, repository):
    lines = [f"line {number}\n" for number in range(1, 41)]
    repository.commit()
    repository.branch("topic")
    repository.commit({"notes.txt": "".join(lines)})
    with snapshot(repository.path) as change:
        pull = control.open_pull_request(change, installation_id=control.install(), deliver=False)
    with repository_caller(app, pull) as github:
        comment_on(github, 1, 10, 12, 20, 40)
        github.post("/check-runs", json={"name": "review", "head_sha": pull.head_sha})
        lines[19] = "changed\n"
        lines[8:8] = ["new\n"] * 4
        repository.commit({"notes.txt": "".join(lines)})
        with snapshot(repository.path) as change:
            control.push(pull, change, deliver=False)
        listed = github.get("/pulls/1/comments").json()

    assert [(each["original_line"], each.get("line")) for each in listed] == [
        (1, 1),
        (10, 14),
        (12, 16),
        (20, None),
        (40, 44),
    ]
    published = control.published(pull)
    assert (published.checks, [check.head_sha for check in published.earlier_checks]) == ([], [pull.head_sha])
