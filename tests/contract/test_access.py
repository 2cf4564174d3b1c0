"""Every RPC authenticates and authorizes every kind of caller correctly."""

import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from grpc import StatusCode

from tests.support.tenant import AUTHOR
from wakeline.type.v1.options_pb2 import ROLE_MEMBER, ROLE_PLATFORM, ROLE_RUN


def test_the_owner_is_served(call, rpc, world, owner_token):
    """Guards the other access tests, which a sample that fails for everyone would pass."""
    outcome, shown = call(owner_token), rpc.sample.shows(world)
    assert outcome.code == rpc.sample.owner, outcome
    assert shown is None or outcome.shows(shown)


def test_a_call_without_a_token_is_refused(call):
    outcome = call(None)
    assert (outcome.code, outcome.reason) == (StatusCode.UNAUTHENTICATED, "TOKEN_MISSING")


def test_a_bad_token_is_refused(call, platform, world):
    good = world.tenant.token("admin", "operator")
    claims = jwt.decode(good, options={"verify_signature": False})
    bad = [
        "nonsense",
        jwt.encode(claims, ec.generate_private_key(ec.SECP256R1()), "ES256"),
        jwt.encode(claims, None, "none"),
        platform.token(tenant=world.tenant.name, exp=int(time.time()) - 3600),
        platform.token(tenant=world.tenant.name, aud="another"),
        world.run_tokens["owner"].replace("wlr_", "wlr_0", 1),
    ]
    assert [call(token).code for token in bad] == [StatusCode.UNAUTHENTICATED] * len(bad)


@pytest.mark.parametrize("claims", [{"role": "auditor"}, {"role": "member", "user": ""}, {"tenant": None}], ids=str)
def test_an_unknown_role_or_no_user_or_no_tenant_sees_nothing(call, rpc, platform, world, claims):
    outcome = call(platform.token(**{"tenant": world.tenant.name, "user": AUTHOR, **claims}))
    is_members_read = rpc.is_read and ROLE_MEMBER in rpc.roles
    assert outcome.code == (rpc.sample.other_tenant if is_members_read else StatusCode.PERMISSION_DENIED)
    assert not outcome.shows(rpc.sample.shows(world))


def test_a_platform_token_without_a_tenant_is_asked_for_one(call, platform):
    outcome = call(platform.token(role="platform"))
    assert (outcome.code, outcome.reason) == (StatusCode.INVALID_ARGUMENT, "TENANT_REQUIRED")


def test_another_tenant_sees_nothing(call, rpc, world):
    if ROLE_RUN in rpc.roles:
        token = world.run_tokens["other_tenant"]
    else:
        token = world.stranger.token(AUTHOR, "operator")
    # The `wakeline-tenant` metadata counts only with a platform token.
    outcome = call(token, tenant=world.tenant.name)
    assert outcome.code == rpc.sample.other_tenant, outcome
    assert not outcome.shows(rpc.sample.shows(world))


def test_another_member_sees_nothing(call, rpc, platform, world):
    if ROLE_RUN in rpc.roles:
        outcomes = [call(world.run_tokens["other_member"])]
    else:
        outcomes = [
            call(world.tenant.token("colleague"), user=AUTHOR),
            call(platform.token(role="platform"), tenant=world.tenant.name, user="colleague"),
        ]
    may_call = rpc.roles & {ROLE_MEMBER, ROLE_RUN}
    for outcome in outcomes:
        assert outcome.code == (rpc.sample.other_member if may_call else StatusCode.PERMISSION_DENIED), outcome
        assert not outcome.shows(rpc.sample.shows(world))
    if ROLE_MEMBER in rpc.roles and rpc.sample.other_member == rpc.sample.other_tenant == StatusCode.NOT_FOUND:
        assert outcomes[0] == call(world.stranger.token(AUTHOR)), "out of scope must look exactly like missing"


def test_run_tokens_and_jwts_are_not_interchangeable(call, rpc, platform, world):
    if ROLE_RUN in rpc.roles:
        assert ROLE_PLATFORM not in rpc.roles
        assert call(platform.token(role="platform"), tenant=world.tenant.name).code == StatusCode.PERMISSION_DENIED
    else:
        assert call(world.run_tokens["owner"]).code in (StatusCode.UNAUTHENTICATED, StatusCode.PERMISSION_DENIED)


def test_an_empty_request_is_refused_if_fields_are_required(call, rpc, owner_token):
    outcome = call(owner_token, rpc.request_class())
    assert outcome.code == (StatusCode.INVALID_ARGUMENT if rpc.required_fields else rpc.sample.empty)
    assert outcome.fields.keys() >= rpc.required_fields
