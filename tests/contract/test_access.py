"""What every RPC owes to every kind of caller."""

import time
from dataclasses import dataclass

import grpc
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from google.rpc import error_details_pb2
from grpc import StatusCode
from grpc_status import rpc_status

from tests.support.tenant import AUTHOR
from wakeline.type.v1.options_pb2 import ROLE_MEMBER, ROLE_PLATFORM, ROLE_RUN


@dataclass
class Outcome:
    code: StatusCode
    message: str = ""
    reason: str = ""
    fields: frozenset = frozenset()
    answer: bytes = b""

    def shows(self, text):
        return text is not None and text.encode() in self.answer + self.message.encode()


@pytest.fixture
def call(grpc_stub, rpc, world):
    def call(token, request=None, **scope):
        metadata = [(f"wakeline-{key}", value) for key, value in scope.items()]
        metadata += [("authorization", f"Bearer {token}")] if token else []
        request = rpc.sample.request(world) if request is None else request
        try:
            answer = getattr(grpc_stub, rpc.method.name)(request, metadata=metadata, timeout=60)
            # A stream may never end, so its first message stands for it.
            first = next(answer) if rpc.method.server_streaming else answer
        except grpc.RpcError as error:
            info, bad = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
            for detail in rpc_status.from_call(error).details:
                detail.Unpack(info)
                detail.Unpack(bad)
            assert info.reason, "every error has a stable reason"
            return Outcome(error.code(), error.details(), info.reason, frozenset(v.field for v in bad.field_violations))
        if rpc.method.server_streaming:
            answer.cancel()
        return Outcome(StatusCode.OK, answer=first.SerializeToString())

    return call


@pytest.fixture
def owner_token(rpc, world):
    if ROLE_RUN in rpc.roles:
        return world.run_tokens["owner"]
    return world.tenant.token(AUTHOR) if ROLE_MEMBER in rpc.roles else world.tenant.token("admin", "operator")


def test_the_owner_is_served(call, rpc, world, owner_token):
    """Without this, a sample that fails for everyone would pass all the tests below."""
    outcome, shown = call(owner_token), rpc.sample.shows(world)
    assert outcome.code == rpc.sample.owner, outcome
    assert shown is None or outcome.shows(shown)


def test_no_token(call):
    outcome = call(None)
    assert (outcome.code, outcome.reason) == (StatusCode.UNAUTHENTICATED, "TOKEN_MISSING")


def test_a_bad_token(call, platform, world):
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


def test_another_tenant(call, rpc, world):
    if ROLE_RUN in rpc.roles:
        token = world.run_tokens["other_tenant"]
    else:
        token = world.stranger.token(AUTHOR, "operator")
    # Only the platform's word on the tenant counts.
    outcome = call(token, tenant=world.tenant.name)
    assert outcome.code == rpc.sample.other_tenant, outcome
    assert not outcome.shows(rpc.sample.shows(world))


def test_another_members_row(call, rpc, platform, world):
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


def test_the_other_kind_of_token(call, rpc, platform, world):
    if ROLE_RUN in rpc.roles:
        assert ROLE_PLATFORM not in rpc.roles
        assert call(platform.token(role="platform"), tenant=world.tenant.name).code == StatusCode.PERMISSION_DENIED
    else:
        assert call(world.run_tokens["owner"]).code in (StatusCode.UNAUTHENTICATED, StatusCode.PERMISSION_DENIED)


def test_an_empty_request(call, rpc, owner_token):
    outcome = call(owner_token, rpc.request_class())
    assert outcome.code == (StatusCode.INVALID_ARGUMENT if rpc.required_fields else rpc.sample.empty)
    assert outcome.fields >= rpc.required_fields
