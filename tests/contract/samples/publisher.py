import tempfile

from grpc import StatusCode

from tests.contract.rpc_catalog import Sample, Write, listing, setting
from tests.support.git_repositories import Repository
from tests.support.tenant import AUTHOR
from wakeline.publisher.v1 import outcome_pb2
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.admin_pb2 import LinkAccountsRequest
from wakeline_sandbox.changes import snapshot

SERVICE = "wakeline.publisher.v1.GitHubPublisherService"
SERVERS = ["github-publisher"]


def waiting_task(tenant, user, content):
    """Opens a task for the user with no agent, on its own connection and repository."""
    admin, created = tenant.operator.github_admin, tenant.connection_request(agent_profile="", allow_approve=True)
    created.connection_id = f"outside-{content}"
    created.settings.installation_id = tenant.sandbox.install()
    admin.CreateConnection(created)
    link = {"github_account_id": tenant.sandbox.app().author.id, "user": user}
    admin.LinkAccounts(LinkAccountsRequest(connection_id=created.connection_id, links=[link]))
    with tempfile.TemporaryDirectory() as folder:
        repository = Repository(folder)
        repository.commit()
        repository.commit({f"{content}.txt": f"{content} text\n"})
        with snapshot(folder, base="HEAD~1") as change:
            return tenant.task(
                tenant.sandbox.open_pull_request(change, installation_id=created.settings.installation_id)
            )


def seed(world):
    world.tool_task = waiting_task(world.tenant, AUTHOR, "private")
    world.spare_task = waiting_task(world.tenant, AUTHOR, "spare")
    world.run_tokens = {
        "owner": world.tenant.attach(world.tool_task),
        "other_member": world.tenant.attach(waiting_task(world.tenant, "colleague", "theirs")),
        "other_tenant": world.stranger.attach(waiting_task(world.stranger, AUTHOR, "foreign")),
    }
    tools = world.tenant.client(world.run_tokens["owner"]).publisher
    tools.Comment(pb.CommentRequest(key="ours", body="Hello."))
    tools.SubmitReview(SAMPLES["SubmitReview"].request(world))
    replay = pb.AttachReplayRequest(run_id="replayed", source_run_id=f"run-{world.tool_task.task_id}")
    token = world.tenant.member().publisher.AttachReplay(replay).run_token
    world.tenant.client(token).publisher.SubmitReview(SAMPLES["SubmitReview"].request(world))
    world.tenant.member().publisher.RequestReview(SAMPLES["RequestReview"].request(world))


def naming_our_head(request, write):
    """A sample that names the owner's head commit, which is invalid for a token that is bound to another task."""
    return Sample(
        request, other_tenant=StatusCode.INVALID_ARGUMENT, other_member=StatusCode.INVALID_ARGUMENT, write=write
    )


def target(world):
    return {"repository": world.spare_task.repository, "number": world.spare_task.number}


def formal_review(world):
    head_sha = world.tool_task.head_sha
    return pb.SubmitFormalReviewRequest(key="k", head_sha=head_sha, decision="DECISION_APPROVE", body="Good.")


REQUESTED = Write(setting(number=999), new_id="request_id", not_content=("request_id",))
KEYED = Write(setting(body="Other."), new_id="key", not_content=("key",))

SAMPLES = {
    "RequestReview": Sample(
        lambda world: pb.RequestReviewRequest(request_id="asked", **target(world)),
        lambda world: world.spare_task.head_sha,
        other_member=StatusCode.ALREADY_EXISTS,
        write=REQUESTED,
    ),
    "OpenTask": Sample(
        lambda world: pb.OpenTaskRequest(request_id="opened", reviewer="review", **target(world)),
        lambda world: world.spare_task.head_sha,
        write=REQUESTED,
    ),
    "ReadArchive": listing(lambda world: pb.ReadArchiveRequest(), lambda world: world.tool_task.head_sha),
    "Comment": listing(
        lambda world: pb.CommentRequest(key="any", body="Hi."), lambda world: world.tool_task.repository, write=KEYED
    ),
    "UpdateComment": Sample(
        lambda world: pb.UpdateCommentRequest(key="k", comment_key="ours", body="Hello again."),
        lambda world: world.tool_task.repository,
        write=KEYED,
    ),
    "SubmitFormalReview": naming_our_head(formal_review, KEYED),
    "GetTask": Sample(lambda world: pb.GetTaskRequest(task_id=world.task.task_id), lambda world: world.run.run_id),
    "ListTasks": listing(lambda world: pb.ListTasksRequest(), lambda world: world.task.task_id),
    "ListTaskPublications": Sample(
        lambda world: pb.ListTaskPublicationsRequest(task_id=world.task.task_id), lambda world: world.run.run_id
    ),
    "GetPublication": Sample(
        lambda world: pb.GetPublicationRequest(publication_id=world.task.publication_id), lambda world: "stand-in"
    ),
    "SummarizeFindings": listing(
        lambda world: outcome_pb2.SummarizeFindingsRequest(group_by="FINDING_GROUPING_CATEGORY"),
        lambda world: "security",
    ),
    "RefreshOutcomes": Sample(
        lambda world: outcome_pb2.RefreshOutcomesRequest(task_id=world.spare_task.task_id), write=Write()
    ),
    "AttachRun": Sample(
        lambda world: pb.AttachRunRequest(task_id=world.spare_task.task_id, run_id="spare", low_trust=True),
        lambda world: "wlr_",
        # Low trust cannot be lifted, so the sample has it from the start.
        write=Write(
            lambda request: request.ClearField("low_trust"), StatusCode.OK, varies=("run_token", "expire_time")
        ),
    ),
    "AttachReplay": Sample(
        lambda world: pb.AttachReplayRequest(run_id="replaying", source_run_id=f"run-{world.tool_task.task_id}"),
        lambda world: world.tool_task.head_sha,
        other_member=StatusCode.ALREADY_EXISTS,
        write=Write(
            setting(source_run_id="another"),
            new_id="run_id",
            not_content=("run_id", "validate_only"),
            varies=("run_token", "expire_time"),
        ),
    ),
    "GetReplayedReview": Sample(lambda world: pb.GetReplayedReviewRequest(run_id="replayed"), lambda world: "Fine."),
    "ListRunReviews": listing(
        lambda world: pb.ListRunReviewsRequest(run_ids=["replayed", "missing", world.run.run_id]), lambda world: "Fine."
    ),
    "EndRun": Sample(
        lambda world: pb.EndRunRequest(
            task_id=world.task.task_id, run_id=world.run.run_id, termination="TERMINATION_COMPLETED"
        ),
        lambda world: world.pull.head_sha,
        write=Write(setting(termination="TERMINATION_FAILED"), StatusCode.OK),
    ),
    "ReadPullRequest": listing(
        lambda world: pb.ReadPullRequestRequest(section="SECTION_FILES"), lambda world: "private text"
    ),
    "ReadReviewContext": listing(lambda world: pb.ReadReviewContextRequest(), lambda world: world.tool_task.head_sha),
    "ReadFile": Sample(lambda world: pb.ReadFileRequest(path="private.txt"), lambda world: "private text"),
    "SearchRepository": listing(lambda world: pb.SearchRepositoryRequest(pattern="text"), lambda world: "private text"),
    "ListFolder": listing(lambda world: pb.ListFolderRequest(), lambda world: "private.txt"),
    "BeginReview": naming_our_head(
        lambda world: pb.BeginReviewRequest(head_sha=world.tool_task.head_sha),
        Write(setting(head_sha="a" * 40)),
    ),
    "SubmitReview": naming_our_head(
        lambda world: pb.SubmitReviewRequest(
            head_sha=world.tool_task.head_sha,
            assessment={
                "score": 5,
                "summary": "Fine.",
                "complete": True,
                "coverage": {"reviewed_paths": ["private.txt"]},
            },
        ),
        Write(setting(assessment={"score": 4}), not_content=("validate_only",)),
    ),
}
