"""Connections are verified with GitHub, updated idempotently, and stored with encrypted credentials."""

import pytest
from cryptography.fernet import Fernet

import wakeline
from tests.support.sql import sql
from tests.support.tenant import CONNECTION
from wakeline.publisher.v1 import admin_pb2 as pb
from wakeline.publisher.v1.connection_pb2 import AppCredentials
from wakeline_chassis.errors import StartupError
from wakeline_github_publisher.connections.validation import check_permissions
from wakeline_github_publisher.errors import PermissionsMissing
from wakeline_github_publisher.store.credential_cipher import CredentialCipher
from wakeline_sandbox.client import Account


def test_a_connection_is_verified_with_github_before_it_is_stored(tenant):
    for part, field, value, error, message in [
        ("settings", "api_url", f"{tenant.sandbox.app().api_url}/other", wakeline.InvalidArgument, "API_URLS"),
        ("credentials", "private_key", "not a key", wakeline.InvalidArgument, "PEM"),
        ("settings", "app_id", 1, wakeline.FailedPrecondition, "id and key"),
        ("settings", "installation_id", 1, wakeline.FailedPrecondition, "installation"),
    ]:
        request = tenant.connection_request()
        setattr(getattr(request, part), field, value)
        with pytest.raises(error, match=message):
            tenant.operator.github_admin.CreateConnection(request)
    with pytest.raises(wakeline.NotFound):
        tenant.operator.github_admin.GetConnection(pb.GetConnectionRequest(connection_id=CONNECTION))


def test_missing_permissions_are_named():
    with pytest.raises(PermissionsMissing, match=r": checks: write, issues: write, pull_requests: write\.$"):
        check_permissions({"contents": "write", "pull_requests": "read"})


def test_admin_writes_are_idempotent_and_refuse_conflicts(tenant):
    admin, request = tenant.operator.github_admin, tenant.connection_request()
    created = admin.CreateConnection(request).connection
    assert admin.CreateConnection(request).connection == created
    with pytest.raises(wakeline.AlreadyExists):
        admin.CreateConnection(tenant.connection_request(advisory=True))

    update = pb.UpdateConnectionRequest(
        connection_id=CONNECTION, etag=created.etag, settings=request.settings, credentials=request.credentials
    )
    update.settings.repository_ids.append(1)
    updated = admin.UpdateConnection(update).connection
    assert admin.UpdateConnection(update).connection == updated != created
    update.settings.repository_ids.append(2)
    with pytest.raises(wakeline.Aborted):
        admin.UpdateConnection(update)
    assert tenant.delivery(tenant.open()).reason == "repository_not_enabled"

    for _ in range(2):
        tenant.link(Account("someone", 5), "first")
    with pytest.raises(wakeline.AlreadyExists):
        tenant.link(Account("someone", 5), "second")


def test_credentials_are_encrypted_at_rest(tenant, platform):
    tenant.connect()
    query = "SELECT * FROM github_publisher.connections WHERE tenant_id = $1"
    (row,) = sql(platform.status().postgres.url, query, tenant.name)
    assert "PRIVATE KEY" not in str(list(row))
    assert tenant.sandbox.app().webhook_secret not in str(list(row))


def test_credentials_still_decrypt_after_a_new_key_is_added(tmp_path):
    old, new, path = Fernet.generate_key().decode(), Fernet.generate_key().decode(), tmp_path / "keys"
    credentials = AppCredentials(private_key="key", webhook_secret="secret")
    path.write_text(old)
    encrypted = CredentialCipher(path).encrypt(credentials)
    path.write_bytes(f"\ufeff{new}\r\n\r\n# retired\r\n{old}\r\n".encode())
    assert CredentialCipher(path).decrypt(encrypted) == credentials
    path.write_text(f"{new}\nnonsense")
    with pytest.raises(StartupError, match="line 2"):
        CredentialCipher(path)
