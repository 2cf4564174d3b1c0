"""Connects the caller's tenant to the sandbox's GitHub App, as an operator would connect a real one."""

import contextlib

import jwt

import wakeline
from wakeline._discovery import discover
from wakeline.publisher.v1 import admin_pb2
from wakeline.publisher.v1.connection_pb2 import AccountLink, AppCredentials, Connection, ConnectionSettings, Reviewer
from wakeline_chassis.identity.erasure_subject import ERASED_USER
from wakeline_cli.github import connections
from wakeline_cli.github.connections import SANDBOX_CONNECTION
from wakeline_cli.local.home import Home
from wakeline_cli.local.status import read_status
from wakeline_cli.platform_client import remote_services
from wakeline_sandbox.client import App, SandboxClient

PROFILE = "reviewer"
REVIEWER = "review"


def connect(client: wakeline.Client, sandbox: SandboxClient) -> int:
    """Connects the tenant to the sandbox, and returns the installation id. Idempotent, also when concurrent."""
    app = sandbox.app()
    credentials = AppCredentials(private_key=app.private_key, webhook_secret=app.webhook_secret)
    try:
        connection = connections.get(client, SANDBOX_CONNECTION)
    except wakeline.NotFound:
        connection = _create(client, sandbox, app, credentials)

    # The sandbox's port may have changed. Whatever else an operator has set stays.
    connection.settings.api_url = app.api_url
    client.github_admin.UpdateConnection(
        admin_pb2.UpdateConnectionRequest(
            connection_id=SANDBOX_CONNECTION,
            etag=connection.etag,
            settings=connection.settings,
            credentials=credentials,
        )
    )
    link = AccountLink(github_account_id=app.author.id, login=app.author.login, user=_author(connection))
    with contextlib.suppress(wakeline.AlreadyExists):
        client.github_admin.LinkAccounts(admin_pb2.LinkAccountsRequest(connection_id=SANDBOX_CONNECTION, links=[link]))
    return connection.settings.installation_id


def reconnect_if_moved(client: wakeline.Client) -> None:
    """Updates the tenant's connection, if it has one, after the local sandbox had to start on another port."""
    if remote_services() or not Home.current().sandbox.exists():
        return
    with contextlib.suppress(wakeline.NotFound, wakeline.PermissionDenied):
        known_url = connections.get(client, SANDBOX_CONNECTION).settings.api_url
        if running := read_status(Home.current()).sandbox:
            with SandboxClient(running.url) as sandbox:
                if sandbox.app().api_url != known_url:
                    connect(client, sandbox)


def _author(connection: Connection) -> str:
    """Returns the user who owns the reviews: the connection's owner or, if that user was erased, the caller."""
    if connection.owner != ERASED_USER:
        return connection.owner
    claims = jwt.decode(discover(None, None, None, None).token(), options={"verify_signature": False})
    return str(claims["sub"])


def _create(client: wakeline.Client, sandbox: SandboxClient, app: App, credentials: AppCredentials) -> Connection:
    settings = ConnectionSettings(
        api_url=app.api_url,
        app_id=app.app_id,
        # An installation belongs to one tenant alone, so each gets a new one.
        installation_id=sandbox.install(),
        reviewers=[Reviewer(name=REVIEWER, agent_profile=PROFILE)],
    )
    request = admin_pb2.CreateConnectionRequest(
        connection_id=SANDBOX_CONNECTION, settings=settings, credentials=credentials
    )
    try:
        return client.github_admin.CreateConnection(request).connection
    except wakeline.AlreadyExists:
        return connections.get(client, SANDBOX_CONNECTION)
