"""Links GitHub accounts to Wakeline users, and unlinks them."""

from wakeline.publisher.v1.admin_pb2 import LinkAccountsRequest
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller
from wakeline_github_publisher.connections.management import get_connection
from wakeline_github_publisher.errors import AccountLinked
from wakeline_github_publisher.github import app_api
from wakeline_github_publisher.github.client_factory import ClientFactory
from wakeline_github_publisher.store import account_links, activity_log

MAX_LOOKUPS = 100


async def link(database: Database, github: ClientFactory, caller: Caller, request: LinkAccountsRequest) -> None:
    """Links all of the request's accounts or none. Missing ids are looked up on GitHub and set in the request."""
    async with database.transaction(caller) as tx:
        connection = await get_connection(tx, request.connection_id)
    unknown = [(index, each) for index, each in enumerate(request.links) if not each.github_account_id]
    if len(unknown) > MAX_LOOKUPS:
        raise InvalidArgument({"links": f"has {len(unknown):,} without an id, and the limit is {MAX_LOOKUPS}"})
    for index, each in unknown:
        person = await app_api.person(github.installation(caller.tenant, connection), each.login)
        if person is None:
            raise InvalidArgument({f"links[{index}].login": "is not the login of a GitHub account"})
        each.github_account_id, each.login = person.account_id, person.login

    async with database.transaction(caller) as tx:
        # The lock keeps two imports from each passing the check below.
        connection = await get_connection(tx, request.connection_id, lock=True)
        users = await account_links.users(
            tx, connection.connection_id, [each.github_account_id for each in request.links]
        )
        before = len(users)
        for index, each in enumerate(request.links):
            if users.setdefault(each.github_account_id, each.user) != each.user:
                raise AccountLinked(
                    f"links[{index}]: {each.login or each.github_account_id} is linked to another user."
                )
        if not request.validate_only and len(users) > before:
            await account_links.add(tx, connection.connection_id, request.links)
            await activity_log.record(tx, connection, "accounts_linked", str(len(users) - before))


async def unlink(tx: Transaction, connection_id: str, account_id: int) -> None:
    connection = await get_connection(tx, connection_id)
    if await account_links.remove(tx, connection_id, account_id):
        await activity_log.record(tx, connection, "account_unlinked", str(account_id))
