"""Every declared limit holds at exactly its bound, and no request causes an INTERNAL error."""

import contextlib
import uuid

import pytest
from grpc import StatusCode

from tests.contract.boundary_cases import bounds
from tests.contract.proto_declarations import paths
from tests.contract.rpc_catalog import seeded_world
from tests.contract.valid_messages import mutated, random_message
from tests.support.fuzzing import rounds, seeded
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.proto_validation import validate

_ACCEPTABLE_CODES = {
    StatusCode.OK,
    StatusCode.INVALID_ARGUMENT,
    StatusCode.NOT_FOUND,
    StatusCode.ALREADY_EXISTS,
    StatusCode.FAILED_PRECONDITION,
    StatusCode.ABORTED,
    StatusCode.PERMISSION_DENIED,
}


@pytest.fixture(scope="module")
def world(platform, shared_sandbox):
    """Seeds separate tenants for this module, because its tests leave the data in an arbitrary state."""
    with seeded_world(platform, shared_sandbox) as world:
        yield world


@pytest.fixture
def send(call, rpc, platform, owner_token):
    def send(request):
        token = platform.token(tenant=uuid.uuid4().hex) if rpc.sample.write.can_block_tenant else owner_token
        return call(token, request)

    return send


def test_each_limit_accepts_its_bound_and_refuses_more(rpc, world, send):
    sample, wrong = rpc.sample.write.renewed(rpc.sample.request(world)), []
    for bound in bounds(sample):
        for request in bound.past:
            if bound.phrase not in (outcome := send(request)).fields.get(bound.field, ""):
                wrong.append(f"past {bound.field}: {outcome.code.name} {outcome.message}")
        for request in bound.at:
            # It may be refused for what it means, such as an id that names nothing, but not for this rule.
            outcome = send(rpc.sample.write.renewed(request, unless_changed_from=sample))
            if outcome.code not in _ACCEPTABLE_CODES or bound.phrase in outcome.fields.get(bound.field, ""):
                wrong.append(f"at {bound.field}: {outcome.code.name} {outcome.message}")
    assert not wrong, "\n".join(wrong)


def test_random_requests_never_give_internal(rpc, world, send):
    random, sample = seeded(str(rpc)), rpc.sample.request(world)
    fields, valid = list(paths(sample.DESCRIPTOR)), 0
    for number in range(rounds(min(12, 1 + 3 * len(fields)))):
        if number % 4 == 3:
            request = random_message(random, sample.DESCRIPTOR)
        else:
            request = mutated(random, rpc.sample.write.renewed(sample), fields)
        outcome = send(request)
        assert outcome.code in _ACCEPTABLE_CODES, f"{outcome.code.name} {outcome.message} for {request}"
        with contextlib.suppress(InvalidArgument):
            validate(request)
            valid += 1
    assert valid, "no request kept the declared rules, so none reached the code behind them"
