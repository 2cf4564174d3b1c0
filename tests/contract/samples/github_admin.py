from grpc import StatusCode

from tests.contract.rpc_catalog import Sample, Write, listing, setting
from tests.support.tenant import AUTHOR, CONNECTION
from wakeline.publisher.v1 import admin_pb2 as pb
from wakeline.publisher.v1.service_pb2 import CommentRequest
from wakeline_sandbox.sample import sample_change

SERVICE = "wakeline.publisher.v1.GitHubAdminService"
SERVERS = ["github-publisher"]


def connection_of_its_own(tenant, name, **policy):
    request = tenant.connection_request(agent_profile="", **policy)
    request.connection_id = name
    request.settings.installation_id = tenant.sandbox.install()
    tenant.operator.github_admin.CreateConnection(request)
    return request


def seed(world):
    """Creates a connection to delete, and three comments that await approval: to retry, to cancel and to reject."""
    tenant = world.tenant
    connection_of_its_own(tenant, "doomed")
    guarded = connection_of_its_own(
        tenant, "guarded", invokers="INVOKERS_WRITE_ACCESS", tools={"comment": "TOOL_RULE_REQUIRE_APPROVAL"}
    ).settings.installation_id
    world.revised = connection_of_its_own(tenant, "revised")
    world.revised.settings.reviewers[0].policy.drafts = True
    tenant.operator.github_admin.UpdateConnection(update(world))
    with sample_change() as change:
        task = tenant.task(tenant.sandbox.open_pull_request(change, installation_id=guarded))
    tools = tenant.client(tenant.attach(task)).publisher
    world.held = {
        key: tools.Comment(CommentRequest(key=key, body=f"To be {key}.")).receipt.publication_id
        for key in ("retried", "cancelled", "rejected")
    }
    approvals = tenant.operator.github_admin.ListApprovals(pb.ListApprovalsRequest(task_id=task.task_id)).approvals
    (world.approval_id,) = (each.approval_id for each in approvals if each.publication_id == world.held["rejected"])
    world.newcomer, world.leaver = map(tenant.sandbox.account, ("newcomer", "leaver"))
    tenant.link(world.leaver, "leaver")
    tenant.link(tenant.sandbox.account("stayer"), "stayer")


def update(world):
    created = world.revised
    return pb.UpdateConnectionRequest(
        connection_id="revised", etag="1", settings=created.settings, credentials=created.credentials
    )


def link(world):
    return pb.LinkAccountsRequest(connection_id=CONNECTION, links=[{"login": world.newcomer.login, "user": "new"}])


SAMPLES = {
    # Even with the App's key, another tenant cannot take the installation.
    "CreateConnection": Sample(
        lambda world: world.tenant.connection_request(),
        other_tenant=StatusCode.ALREADY_EXISTS,
        write=Write(setting(owner="other"), not_content=("connection_id",)),
    ),
    "GetConnection": Sample(lambda world: pb.GetConnectionRequest(connection_id=CONNECTION), lambda world: "[bot]"),
    "ListConnections": listing(lambda world: pb.ListConnectionsRequest(), lambda world: "guarded"),
    "UpdateConnection": Sample(
        update, lambda world: "[bot]", write=Write(setting(settings={"repository_ids": [1]}), StatusCode.ABORTED)
    ),
    "DeleteConnection": Sample(lambda world: pb.DeleteConnectionRequest(connection_id="doomed")),
    "ResealCredentials": Sample(
        lambda world: pb.ResealCredentialsRequest(), other_tenant=StatusCode.OK, write=Write(logged_in=("activity",))
    ),
    "GetInstallation": Sample(
        lambda world: pb.GetInstallationRequest(connection_id=CONNECTION), lambda world: "merge_group"
    ),
    "ListRepositories": Sample(
        lambda world: pb.ListRepositoriesRequest(connection_id=CONNECTION), lambda world: world.pull.repository
    ),
    "ListPolicyRevisions": Sample(
        lambda world: pb.ListPolicyRevisionsRequest(connection_id="revised", reviewer="review"), lambda world: "admin"
    ),
    "LinkAccounts": Sample(
        link,
        lambda world: world.newcomer.login,
        write=Write(lambda request: setting(user="other")(request.links[0]), not_content=("links", "validate_only")),
    ),
    "UnlinkAccount": Sample(
        lambda world: pb.UnlinkAccountRequest(connection_id=CONNECTION, github_account_id=world.leaver.id),
        write=Write(not_content=("github_account_id",)),
    ),
    "ListAccountLinks": Sample(
        lambda world: pb.ListAccountLinksRequest(connection_id=CONNECTION), lambda world: AUTHOR
    ),
    "GetDelivery": Sample(
        lambda world: pb.GetDeliveryRequest(delivery_id=world.pull.delivery_id), lambda world: world.task.task_id
    ),
    "ListDeliveries": listing(lambda world: pb.ListDeliveriesRequest(), lambda world: world.pull.delivery_id),
    "RecoverDeliveries": Sample(lambda world: pb.RecoverDeliveriesRequest(connection_id=CONNECTION)),
    "ListApprovals": listing(lambda world: pb.ListApprovalsRequest(), lambda world: "To be rejected."),
    "DecideApproval": Sample(
        lambda world: pb.DecideApprovalRequest(approval_id=world.approval_id, status="APPROVAL_STATUS_REJECTED"),
        lambda world: "To be rejected.",
        write=Write(setting(status="APPROVAL_STATUS_APPROVED"), StatusCode.FAILED_PRECONDITION),
    ),
    "ListPublications": listing(lambda world: pb.ListPublicationsRequest(), lambda world: world.task.publication_id),
    "RetryPublication": Sample(
        lambda world: pb.RetryPublicationRequest(publication_id=world.held["retried"]),
        lambda world: world.held["retried"],
        # Each call asks for an attempt, and the attempt finds out what is left to write.
        write=Write(
            varies=("publication.receipt.attempts", "publication.receipt.next_attempt_time"), logged_in=("activity",)
        ),
    ),
    "CancelPublication": Sample(
        lambda world: pb.CancelPublicationRequest(publication_id=world.held["cancelled"]),
        lambda world: world.held["cancelled"],
    ),
    "ListActivity": listing(lambda world: pb.ListActivityRequest(page_size=1000), lambda world: world.task.task_id),
}
