"""Parses a GitHub webhook's payload, verifies its signature, and derives the task trigger from it."""

import hashlib
import hmac
import re
from dataclasses import replace
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from wakeline.publisher.v1 import policy_pb2
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.parse_limits import check_json, form_fields
from wakeline_github_publisher.entities.pull_request import Person
from wakeline_github_publisher.entities.reported_state import ReportedState
from wakeline_github_publisher.tasks.admission import (
    LabelChange,
    MergeGroup,
    TaskTrigger,
    asks_for_review,
    text_after_mention,
)

MAX_BODY_BYTES = 25 * 2**20

_Id = Annotated[int, Field(gt=0, lt=2**63)]
_Number = Annotated[int, Field(gt=0, lt=2**31)]
_Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
_Ref = Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=4096)]
# A merge group's branch is named after the last of its pull requests.
_GROUP_BRANCH = re.compile(r"/pr-([1-9][0-9]{0,8})-[0-9a-f]+\Z")
_PULL_REQUEST_TRIGGERS = {
    "opened": policy_pb2.TRIGGER_OPENED,
    "synchronize": policy_pb2.TRIGGER_SYNCHRONIZE,
    "reopened": policy_pb2.TRIGGER_REOPENED,
    "ready_for_review": policy_pb2.TRIGGER_READY_FOR_REVIEW,
    "edited": policy_pb2.TRIGGER_RETARGETED,
    "labeled": policy_pb2.TRIGGER_LABELED,
    "unlabeled": policy_pb2.TRIGGER_LABELED,
    "closed": policy_pb2.TRIGGER_UNSPECIFIED,
}


class _Installation(BaseModel):
    id: _Id


class _Repository(BaseModel):
    id: _Id
    full_name: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,100}/[A-Za-z0-9_.-]{1,100}$")


class _User(BaseModel):
    id: _Id
    login: str = Field(pattern=r"^[A-Za-z0-9_.\[\]-]{1,100}$")
    type: str = "User"


class _Numbered(BaseModel):
    number: _Number
    body: str | None = None
    # Set on an issue that is a pull request.
    pull_request: dict[str, object] | None = None


class _Label(BaseModel):
    name: str


class _Branch(BaseModel):
    ref: str = ""
    sha: str = ""


class _PullRequest(_Numbered):
    head: _Branch = _Branch()
    base: _Branch = _Branch()
    labels: list[_Label] = []
    state: str = "open"
    draft: bool = False
    updated_at: AwareDatetime | None = None

    def reported(self, replaced: str) -> ReportedState | None:
        if self.updated_at is None:
            return None
        return ReportedState(
            head_sha=self.head.sha,
            base_ref=self.base.ref,
            labels=frozenset(label.name for label in self.labels),
            is_open=self.state == "open",
            is_draft=self.draft,
            update_time=self.updated_at,
            replaced="" if replaced in (self.head.sha, self.base.ref) else replaced,
        )


class _OldRef(BaseModel):
    name: _Ref = Field(alias="from")


class _BaseChange(BaseModel):
    ref: _OldRef


class _Changes(BaseModel):
    base: _BaseChange | None = None


class _MergeGroup(BaseModel):
    head_sha: _Sha
    head_ref: _Ref
    base_ref: _Ref


class _Comment(BaseModel):
    id: _Id
    body: str | None = None
    in_reply_to_id: _Id | None = None


class _CheckRun(BaseModel):
    id: _Id
    head_sha: _Sha
    external_id: str | None = None
    name: str
    pull_requests: list[_Numbered] = []


class _CheckSuite(BaseModel):
    id: _Id
    head_sha: _Sha
    updated_at: AwareDatetime
    pull_requests: list[_Numbered] = []


class Payload(BaseModel):
    """The payload fields that say who asked for what, and where. The rest may be stale, so it is read from the API."""

    action: str = Field("", pattern=r"^[a-z_]{0,60}$")
    installation: _Installation | None = None
    repository: _Repository | None = None
    sender: _User | None = None
    pull_request: _PullRequest | None = None
    issue: _Numbered | None = None
    comment: _Comment | None = None
    check_run: _CheckRun | None = None
    check_suite: _CheckSuite | None = None
    merge_group: _MergeGroup | None = None
    label: _Label | None = None
    changes: _Changes | None = None
    # The head commit before a push.
    before: _Sha | None = None

    def with_pull_request(self, number: int) -> "Payload":
        return self.model_copy(update={"pull_request": _PullRequest(number=number)})

    @property
    def place(self) -> str:
        """The pull request or issue that the webhook is about, as `owner/name#number`, or an empty string."""
        return f"{self.repository.full_name}#{self._numbered.number}" if self.repository and self._numbered else ""

    @property
    def number(self) -> int:
        """The number of the pull request or issue that the webhook is about, or 0."""
        return self._numbered.number if self._numbered else 0

    def trigger(self, event: str, app_login: str) -> TaskTrigger | str:
        """Returns the task trigger that the webhook describes, or else the reason code for ignoring the webhook."""
        numbered = self._numbered
        if self.repository is None or numbered is None:
            return "event_not_handled"
        base = TaskTrigger(self.repository.id, self.repository.full_name, numbered.number, policy_pb2.TRIGGER_MENTION)
        if event == "pull_request" and self.pull_request and self.action in _PULL_REQUEST_TRIGGERS:
            return self._pull_request_trigger(base, self.pull_request)
        if event == "merge_group" and (group := self.merge_group) and self.action in ("checks_requested", "destroyed"):
            queued = MergeGroup(group.head_sha, group.base_ref.removeprefix("refs/heads/"), self.action == "destroyed")
            return replace(base, kind=policy_pb2.TRIGGER_MERGE_GROUP, merge_group=queued)
        if self.sender is None:
            return "event_not_handled"
        if self.sender.login == app_login:
            return "own_event"
        requested = replace(
            base,
            requester=Person(self.sender.login, self.sender.id, self.sender.type == "Bot"),
            on_issue=self.issue is not None and self.issue.pull_request is None,
        )
        match event, self.action:
            case "check_run", "rerequested" if self.check_run:
                # The check's id is used because the delivery's id is not signed, and a replay must find the same task.
                return replace(requested, request_id=f"rerun:{self.check_run.id}", check_name=self.check_run.name)
            case "check_suite", "rerequested" if suite := self.check_suite:
                # A suite keeps its id when it is run again, so its time tells a second click from a replay.
                return replace(requested, request_id=f"rerun:{suite.id}:{suite.updated_at.timestamp():.0f}")
            case "issues", "opened":
                is_mention = text_after_mention(numbered.body or "", app_login) is not None
                kind = policy_pb2.TRIGGER_MENTION if is_mention else policy_pb2.TRIGGER_ISSUE_OPENED
                return replace(requested, kind=kind, request_id="issue", wants_review=False)
            case "issue_comment" | "pull_request_review_comment", "created" if self.comment:
                return _comment_trigger(requested, self.comment, app_login, on_diff=event != "issue_comment")
        return "event_not_handled"

    @property
    def _numbered(self) -> _Numbered | None:
        """The pull request or issue that the webhook is about."""
        if self.merge_group and (named := _GROUP_BRANCH.search(self.merge_group.head_ref)):
            return _Numbered(number=int(named[1]))
        check = self.check_run or self.check_suite
        return self.pull_request or self.issue or next(iter(check.pull_requests if check else ()), None)

    def _pull_request_trigger(self, base: TaskTrigger, pull_request: _PullRequest) -> TaskTrigger | str:
        kind = _PULL_REQUEST_TRIGGERS[self.action]
        old_base = self.changes.base.ref.name if self.changes and self.changes.base else ""
        label = LabelChange(self.label.name, added=self.action == "labeled") if self.label else None
        if (kind == policy_pb2.TRIGGER_RETARGETED and not old_base) or (
            kind == policy_pb2.TRIGGER_LABELED and not label
        ):
            return "event_not_handled"
        return replace(base, kind=kind, label=label, reported=pull_request.reported(self.before or old_base))


def _comment_trigger(requested: TaskTrigger, comment: _Comment, app_login: str, *, on_diff: bool) -> TaskTrigger | str:
    rest = text_after_mention(comment.body or "", app_login)
    if rest is None and not comment.in_reply_to_id:
        return "not_addressed"
    return replace(
        requested,
        request_id=f"{'reply' if on_diff else 'comment'}:{comment.id}",
        text=comment.body or "",
        is_mention=rest is not None,
        wants_review=rest is not None and not (requested.on_issue or on_diff) and asks_for_review(rest),
        comment_id=comment.id,
        thread_id=(comment.in_reply_to_id or comment.id) if on_diff else 0,
    )


def extract_json(body: bytes, content_type: str) -> bytes:
    # A form never begins with a brace, and curl labels JSON as a form unless told otherwise.
    if content_type.startswith("application/x-www-form-urlencoded") and not body.lstrip().startswith(b"{"):
        try:
            return form_fields(body, 8)["payload"]
        except (ValueError, KeyError):
            raise InvalidArgument({"body": "must be a form with a `payload` field"}) from None
    return body


def parse(json: bytes) -> Payload:
    check_json(json)
    try:
        return Payload.model_validate_json(json)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidArgument({".".join(map(str, ("body", *first["loc"]))): f"is invalid: {first['msg']}"}) from None


def is_signed(body: bytes, signature: str, secret: str) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(expected.encode(), signature.encode())
