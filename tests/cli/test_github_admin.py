"""`wakeline github` and `wakeline reviews`, as a tenant's operator uses them."""

import json
import tomllib

import pytest

from tests.support.cli_runner import Shell
from tests.support.tenant import AUTHOR
from tests.support.waiting import eventually
from wakeline.publisher.v1.service_pb2 import CommentRequest
from wakeline_sandbox.client import Effect, Fault
from wakeline_wording.policy_dict import DEFAULTS


@pytest.fixture
def shell(tenant):
    return Shell.of(tenant)


@pytest.fixture
def credentials(tenant, tmp_path):
    app = tenant.sandbox.app()
    (tmp_path / "app.pem").write_text(app.private_key)
    (tmp_path / "secret").write_text(app.webhook_secret + "\r\n")
    return "--key-file", tmp_path / "app.pem", "--webhook-secret-file", tmp_path / "secret"


def test_a_connection_is_created_rotated_and_removed(tenant, shell, credentials, tmp_path):
    app, needed = tenant.sandbox.app(), shell.json("github manifest")["default_permissions"]
    connect = f"github connect --app-id {app.app_id} --api-url {app.api_url} --outside-agent"
    weak = tenant.sandbox.install({**needed, "checks": "read"})
    assert "checks: write" in shell.fails(1, connect, *credentials, "--installation", weak)
    assert "not connected" in shell.fails(3, "github show")

    tenant.installation_id = tenant.sandbox.install(needed)
    first = (connect, *credentials, "--installation", tenant.installation_id)
    printed = shell(*first)
    assert "nobody's yet" in printed
    assert printed.endswith("github links add LOGIN USER --connection github\n")
    assert shell(*first) == printed

    ignored = tenant.delivery(tenant.open())
    assert "not linked to a user" in shell("github deliveries show", ignored.delivery_id[:13])
    assert "not linked to a user" in shell(
        "github deliveries list --status ignored --pull-request", ignored.pull_request
    )
    shell("github links add", f"@{app.author.login}", AUTHOR)
    assert "those of 1 linked account. Left out: drafts, bots." in shell("github show")
    lost = tenant.open(deliver=False)
    tenant.sandbox.fail_delivery(lost.delivery_id)
    shell("github deliveries recover")
    assert tenant.task(lost).owner == AUTHOR

    (tmp_path / "secret").write_text("another secret")
    assert shell.json("github rotate", *credentials)["generation"] == 2
    assert "already has" in shell("github rotate", *credentials)
    assert tenant.open().delivery_status == 401
    assert shell.json("github reseal") == {"connections": 1}

    shell("github disconnect github --yes")
    assert shell.json(*first)["connection_id"] == "github-2"
    shell(connect, *credentials, "--installation", tenant.sandbox.install())
    assert "--connection: github-2, github-3" in shell.fails(2, "github links")
    assert len(shell.json("github list")["connections"]) == 2
    Shell.of(tenant, AUTHOR, "member").fails(5, "github list")


def test_disabling_repositories_never_enables_any(tenant, shell):
    tenant.connect()
    for name in ("one", "two"):
        tenant.sandbox.create_repository(name, installation_id=tenant.installation_id)

    def enabled():
        return sorted(
            each["repository"] for each in shell.json("github repositories list")["repositories"] if each["enabled"]
        )

    one, two = enabled()
    shell("github repositories enable", one)
    assert enabled() == [one, two]
    assert "nothing was changed" in shell.fails(1, "github repositories disable", one, two)
    shell("github repositories disable", one.upper())
    assert "nothing was changed" in shell.fails(1, "github repositories disable", two)
    assert "acme/other" in shell.fails(3, "github repositories enable", one, "acme/other")
    assert enabled() == [two]
    shell("github repositories enable --only", one)
    assert enabled() == [one]
    assert shell.json("github repositories enable --all")["settings"]["repository_ids"] == []


def test_a_policy_round_trips_and_its_override_reaches_the_task(tenant, shell, tmp_path):
    pull, path = tenant.connect(agent_profile="").open(), tmp_path / "policy"

    def set_policy(text):
        path.write_text(text)
        return shell.json("github policy set", path)["revision"]

    def snapshot():
        (task,) = shell.json("reviews request", tenant.open(deliver=False).html_url)["tasks"]
        return shell.json("reviews show", task["task_id"])["task"]["policy"]

    assert set_policy(shell("github policy show")) == 1
    by_default = snapshot()
    set_policy(json.dumps({key: value for key, value in DEFAULTS.items() if not isinstance(value, dict)}))
    assert snapshot() == by_default, "the defaults that `show` prints are not the service's"

    policy = {
        "invokers": "write_access",
        "drafts": True,
        "labels": {"exclude": ["wip"]},
        "instructions": 'Say """why""".\n\x1b[2J\\',
        "publish_inline": False,
        "passing_score": 0,
        "tools": {"formal_review": "require_approval"},
        "repositories": {pull.repository: {"drafts": False, "minimum_severity": "error"}},
    }
    revision = set_policy(json.dumps(policy))
    shown = shell("github policy show")
    assert tomllib.loads(shown) == shell.json("github policy show") == policy
    assert set_policy(shown) == revision
    applied = snapshot()
    assert (applied["drafts"], applied["minimum_severity"], applied["passing_score"]) == (False, "SEVERITY_ERROR", 0)

    for text, expected_message in [
        (f'[repositories."{pull.repository}"]\npassing_score = 6', f'repositories."{pull.repository}".passing_score'),
        ('[repositories."acme/other"]\nbots = true', "acme/other"),
        ('tools = { merge = "deny" }', "policy: tools"),
    ]:
        path.write_text(text)
        assert expected_message in shell.fails(2, "github policy set", path)
    latest = shell("github policy history --limit 1").splitlines()[1]
    assert latest.startswith(f"{revision} ")
    assert "invokers" in latest
    assert shell.json("github policy show --revision 1") == {}


def test_reviewers_are_added_assigned_and_removed(tenant, shell, tmp_path):
    tenant.connect()
    (tmp_path / "quiet.toml").write_text('invokers = "mentions-only"')
    assert "none by itself" in shell("github reviewers add security --policy", tmp_path / "quiet.toml")
    assert "already" in shell.fails(1, "github reviewers add security")
    assert "--reviewer: review, security" in shell.fails(2, "github policy show")
    shell("github reviewers assign security --outside-agent")
    shell("github reviewers remove review")
    assert "needs a reviewer" in shell.fails(1, "github reviewers remove security")
    (left,) = shell.json("github reviewers list")["reviewers"]
    assert (left["name"], left["agent_profile"], left["revision"]) == ("security", "", 2)


def test_links_are_imported_all_or_none(tenant, shell, tmp_path):
    tenant.connect()
    first, second = map(tenant.sandbox.account, ("member-0", "member-1"))
    by_id = {number: f"user-{number}" for number in range(10**12, 10**12 + 103)}
    rows = ["login;id;user", "member-1;;second", f";{first.id};first", *(f";{n};{user}" for n, user in by_id.items())]
    path = tmp_path / "links.csv"

    def linked():
        return {int(each["github_account_id"]): each["user"] for each in shell.json("github links")["links"]}

    before = linked()
    for last, expected_message in [
        ("no-such-login;;someone", "line 107: no-such-login is not the login"),
        (f"{tenant.sandbox.app().author.login};;someone", "line 107: developer is linked to another user."),
        ("MEMBER-0;;someone", "line 107: Line 3 links the same account to first."),
    ]:
        path.write_text("\r\n".join([*rows, last]), encoding="utf-16")
        assert expected_message in shell.fails(2, "github links import", path)
    path.write_text("\n".join([*rows, rows[1]]))
    assert shell("github links import --dry-run", path) == "Would link 105 accounts.\n"
    assert linked() == before

    assert shell("github links import", path) == "Linked 105 accounts.\n"
    assert linked() == before | by_id | {first.id: "first", second.id: "second"}
    assert shell.fails(1, "github links add member-1 someone") == "member-1 is linked to another user."
    shell("github links remove Member-1")
    shell("github links remove --by-id", first.id)
    assert linked() == before | by_id
    assert "member-1" in shell.fails(3, "github links remove member-1")


def test_an_operator_decides_retries_and_cancels_what_waits(tenant, shell):
    pull = tenant.connect(agent_profile="", tools={"comment": "TOOL_RULE_REQUIRE_APPROVAL"}).open()
    task = tenant.task(pull)
    tools = tenant.client(tenant.attach(task)).publisher
    held = {
        key: tools.Comment(CommentRequest(key=key, body=f"{key} \x9b2J")).receipt.publication_id
        for key in ("kept", "rejected", "cancelled")
    }
    approvals = {each["publication_id"]: each["approval_id"] for each in shell.json("reviews approvals")["approvals"]}
    shown = shell("reviews show", task.task_id[:10]) + shell("reviews approvals --status pending")
    assert f"An operator must decide approval {approvals[held['kept']]}" in shown
    assert f"reviews approvals approve {approvals[held['kept']]}" in shown
    assert "\x9b" not in shown

    def reaches(key, status):
        return eventually(lambda: held[key] in shell(f"reviews publications --status {status} --task", task.task_id))

    shell("reviews publications cancel", held["cancelled"])
    assert "rejected by admin" in shell("reviews approvals reject", approvals[held["rejected"]])
    reaches("cancelled", "cancelled")
    reaches("rejected", "cancelled")
    pending = shell.json("reviews approvals --status pending")["approvals"]
    assert [each["publication_id"] for each in pending] == [held["kept"]]
    assert "nothing to decide" in shell.fails(1, "reviews approvals approve", approvals[held["cancelled"]])

    tenant.sandbox.inject(Fault("POST", "/comments$", Effect.REFUSE, status=410, installation_id=pull.installation_id))
    shell("reviews approvals approve", approvals[held["kept"]][:12])
    reaches("kept", "failed")
    assert f"reviews publications retry {held['kept']}" in shell("reviews show", task.task_id)
    shell("reviews publications retry", held["kept"][:8])
    reaches("kept", "published")
    assert [comment.body.split()[0] for comment in tenant.sandbox.published(pull).comments] == ["kept"]
    assert "task opened" in shell("github activity --task", task.task_id)

    author = Shell.of(tenant, AUTHOR, "member")
    assert task.task_id in author("reviews list --status running --pull-request", pull.html_url)
    assert author.json("reviews show", task.task_id)["approvals"] == []
    Shell.of(tenant, "colleague", "member").fails(3, "reviews show", task.task_id)
