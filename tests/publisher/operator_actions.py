"""Admin calls that tests make as an operator: changing a policy, deciding approvals and awaiting publications."""

from tests.support.tenant import CONNECTION
from tests.support.waiting import eventually
from wakeline.publisher.v1 import admin_pb2
from wakeline.publisher.v1.service_pb2 import GetPublicationRequest
from wakeline.type.v1.receipt_pb2 import PUBLICATION_STATUS_PENDING


def reconfigure(tenant, change, **fields):
    admin = tenant.operator.github_admin
    connection = admin.GetConnection(admin_pb2.GetConnectionRequest(connection_id=CONNECTION)).connection
    change(connection.settings)
    request = admin_pb2.UpdateConnectionRequest(
        connection_id=CONNECTION, etag=connection.etag, settings=connection.settings, **fields
    )
    return admin.UpdateConnection(request).connection


def set_policy(tenant, **policy):
    def change(settings):
        settings.reviewers[0].policy.CopyFrom(type(settings.reviewers[0].policy)(**policy))

    return reconfigure(tenant, change)


def wait_until_ended(tenant, receipt):
    request = GetPublicationRequest(publication_id=receipt.publication_id)

    def ended():
        latest = tenant.operator.publisher.GetPublication(request).publication.receipt
        assert latest.status != PUBLICATION_STATUS_PENDING, latest
        return latest

    return eventually(ended, timeout=90)


def approvals(tenant):
    return tenant.operator.github_admin.ListApprovals(admin_pb2.ListApprovalsRequest()).approvals


def decide(tenant, approval, decision):
    request = admin_pb2.DecideApprovalRequest(approval_id=approval.approval_id, status=f"APPROVAL_STATUS_{decision}")
    return tenant.operator.github_admin.DecideApproval(request).approval
