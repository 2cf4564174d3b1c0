"""Implements `GitHubAdminService`, the gRPC API with which operators configure and inspect the publisher."""

from dataclasses import dataclass

from wakeline.publisher.v1 import admin_pb2 as pb
from wakeline.publisher.v1 import audit_pb2, connection_pb2
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_github_publisher.api import responses
from wakeline_github_publisher.connections import account_linking
from wakeline_github_publisher.connections.management import ConnectionManager, delete_connection, get_connection
from wakeline_github_publisher.github import app_api
from wakeline_github_publisher.github.client_factory import ClientFactory
from wakeline_github_publisher.publishing import admin_actions
from wakeline_github_publisher.store import account_links, activity_log, writes
from wakeline_github_publisher.store.queries import approvals, connections, deliveries, publications
from wakeline_github_publisher.tasks.approvals import decide_approval
from wakeline_github_publisher.webhooks.recovery import DeliveryRecovery

SERVICE = pb.DESCRIPTOR.services_by_name["GitHubAdminService"]


@dataclass(frozen=True)
class AdminServicer:
    database: Database
    github: ClientFactory
    manager: ConnectionManager
    recovery: DeliveryRecovery

    async def CreateConnection(
        self, request: pb.CreateConnectionRequest, caller: Caller
    ) -> pb.CreateConnectionResponse:
        return pb.CreateConnectionResponse(connection=responses.connection(await self.manager.create(caller, request)))

    async def GetConnection(self, request: pb.GetConnectionRequest, caller: Caller) -> pb.GetConnectionResponse:
        async with self.database.transaction(caller) as tx:
            return pb.GetConnectionResponse(
                connection=responses.connection(await get_connection(tx, request.connection_id))
            )

    async def ListConnections(self, request: pb.ListConnectionsRequest, caller: Caller) -> pb.ListConnectionsResponse:
        async with self.database.transaction(caller) as tx:
            page = await connections.page(tx, Cursor(request, caller.tenant))
        return pb.ListConnectionsResponse(
            connections=map(responses.connection, page.items), next_page_token=page.next_token
        )

    async def UpdateConnection(
        self, request: pb.UpdateConnectionRequest, caller: Caller
    ) -> pb.UpdateConnectionResponse:
        return pb.UpdateConnectionResponse(connection=responses.connection(await self.manager.update(caller, request)))

    async def DeleteConnection(
        self, request: pb.DeleteConnectionRequest, caller: Caller
    ) -> pb.DeleteConnectionResponse:
        async with self.database.transaction(caller) as tx:
            await delete_connection(tx, request.connection_id)
        return pb.DeleteConnectionResponse()

    async def ResealCredentials(
        self, request: pb.ResealCredentialsRequest, caller: Caller
    ) -> pb.ResealCredentialsResponse:
        async with self.database.transaction(caller) as tx:
            return pb.ResealCredentialsResponse(connections=await self.manager.reencrypt_credentials(tx))

    async def GetInstallation(self, request: pb.GetInstallationRequest, caller: Caller) -> pb.GetInstallationResponse:
        async with self.database.transaction(caller) as tx:
            connection = await get_connection(tx, request.connection_id)
        installation = await app_api.describe(self.github.installation(caller.tenant, connection))
        return pb.GetInstallationResponse(installation=installation)

    async def ListRepositories(
        self, request: pb.ListRepositoriesRequest, caller: Caller
    ) -> pb.ListRepositoriesResponse:
        cursor = Cursor(request, caller.tenant)
        (page,) = cursor.position(int) or [1]
        async with self.database.transaction(caller) as tx:
            connection = await get_connection(tx, request.connection_id)
        listed, more = await app_api.repositories(self.github.installation(caller.tenant, connection), page)
        for repository in listed:
            repository.enabled = connection.covers(repository.repository_id)
        return pb.ListRepositoriesResponse(
            repositories=listed, next_page_token=cursor.token([page + 1]) if more else ""
        )

    async def ListPolicyRevisions(
        self, request: pb.ListPolicyRevisionsRequest, caller: Caller
    ) -> pb.ListPolicyRevisionsResponse:
        async with self.database.transaction(caller) as tx:
            await get_connection(tx, request.connection_id)
            page = await connections.revisions(
                tx, request.connection_id, request.reviewer, Cursor(request, caller.tenant)
            )
        listed = [
            connection_pb2.PolicyRevision(
                reviewer=row.reviewer, author=row.author, create_time=timestamp(row.create_time)
            )
            for row in page.items
        ]
        return pb.ListPolicyRevisionsResponse(revisions=listed, next_page_token=page.next_token)

    async def LinkAccounts(self, request: pb.LinkAccountsRequest, caller: Caller) -> pb.LinkAccountsResponse:
        await account_linking.link(self.database, self.github, caller, request)
        return pb.LinkAccountsResponse(links=request.links)

    async def UnlinkAccount(self, request: pb.UnlinkAccountRequest, caller: Caller) -> pb.UnlinkAccountResponse:
        async with self.database.transaction(caller) as tx:
            await account_linking.unlink(tx, request.connection_id, request.github_account_id)
        return pb.UnlinkAccountResponse()

    async def ListAccountLinks(
        self, request: pb.ListAccountLinksRequest, caller: Caller
    ) -> pb.ListAccountLinksResponse:
        async with self.database.transaction(caller) as tx:
            await get_connection(tx, request.connection_id)
            page = await account_links.page(tx, request.connection_id, Cursor(request, caller.tenant))
        return pb.ListAccountLinksResponse(links=page.items, next_page_token=page.next_token)

    async def GetDelivery(self, request: pb.GetDeliveryRequest, caller: Caller) -> pb.GetDeliveryResponse:
        async with self.database.transaction(caller) as tx:
            delivery = await deliveries.get(tx, delivery_id=request.delivery_id)
        return pb.GetDeliveryResponse(delivery=responses.delivery(delivery))

    async def ListDeliveries(self, request: pb.ListDeliveriesRequest, caller: Caller) -> pb.ListDeliveriesResponse:
        filters = {name: getattr(request, name) for name in ("connection_id", "status", "pull_request")}
        async with self.database.transaction(caller) as tx:
            page = await deliveries.page(tx, Cursor(request, caller.tenant), **filters)
        return pb.ListDeliveriesResponse(
            deliveries=map(responses.delivery, page.items), next_page_token=page.next_token
        )

    async def RecoverDeliveries(
        self, request: pb.RecoverDeliveriesRequest, caller: Caller
    ) -> pb.RecoverDeliveriesResponse:
        return pb.RecoverDeliveriesResponse(recovered=await self.recovery.recover(caller, request.connection_id))

    async def ListApprovals(self, request: pb.ListApprovalsRequest, caller: Caller) -> pb.ListApprovalsResponse:
        cursor = Cursor(request, caller.tenant, max_size=responses.LARGE_ITEMS_PER_PAGE)
        async with self.database.transaction(caller) as tx:
            page = await approvals.newest_first(tx, cursor, status=request.status, task_id=request.task_id)
            revocable = await approvals.revocable(tx, page.items)
        listed = [responses.approval(each, revocable) for each in page.items]
        return pb.ListApprovalsResponse(approvals=listed, next_page_token=page.next_token)

    async def DecideApproval(self, request: pb.DecideApprovalRequest, caller: Caller) -> pb.DecideApprovalResponse:
        async with self.database.transaction(caller) as tx:
            approval = await decide_approval(tx, request.approval_id, request.status)
            revocable = await approvals.revocable(tx, [approval])
        return pb.DecideApprovalResponse(approval=responses.approval(approval, revocable))

    async def ListPublications(
        self, request: pb.ListPublicationsRequest, caller: Caller
    ) -> pb.ListPublicationsResponse:
        cursor = Cursor(request, caller.tenant, max_size=responses.LARGE_ITEMS_PER_PAGE)
        async with self.database.transaction(caller) as tx:
            page = await publications.page(tx, cursor, status=request.status, task_id=request.task_id)
            listed = map(responses.publication, page.items, await writes.receipts(tx, page.items))
        return pb.ListPublicationsResponse(publications=listed, next_page_token=page.next_token)

    async def RetryPublication(
        self, request: pb.RetryPublicationRequest, caller: Caller
    ) -> pb.RetryPublicationResponse:
        async with self.database.transaction(caller) as tx:
            publication = await admin_actions.retry(tx, request.publication_id)
            receipt = await writes.receipt_of(tx, publication)
        return pb.RetryPublicationResponse(publication=responses.publication(publication, receipt))

    async def CancelPublication(
        self, request: pb.CancelPublicationRequest, caller: Caller
    ) -> pb.CancelPublicationResponse:
        async with self.database.transaction(caller) as tx:
            publication = await admin_actions.cancel(tx, request.publication_id)
            receipt = await writes.receipt_of(tx, publication)
        return pb.CancelPublicationResponse(publication=responses.publication(publication, receipt))

    async def ListActivity(self, request: pb.ListActivityRequest, caller: Caller) -> pb.ListActivityResponse:
        async with self.database.transaction(caller) as tx:
            page = await activity_log.page(
                tx, Cursor(request, caller.tenant), connection_id=request.connection_id, task_id=request.task_id
            )
        listed = [
            audit_pb2.Activity(
                time=timestamp(row.create_time),
                connection_id=row.connection_id,
                task_id=row.task_id,
                action=row.action,
                detail=row.detail,
                actor=row.actor,
            )
            for row in page.items
        ]
        return pb.ListActivityResponse(activity=listed, next_page_token=page.next_token)
