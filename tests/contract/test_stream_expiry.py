"""No stream outlives the token that opened it."""

import time

import grpc
import pytest

from tests.contract.call_outcomes import refusal
from tests.contract.rpc_catalog import only
from wakeline.type.v1 import options_pb2


@only(lambda rpc: rpc.method.GetOptions().Extensions[options_pb2.follows] and not rpc.sample.ends_soon)
def test_a_stream_that_follows_ends_when_its_token_expires(grpc_stub, rpc, platform, world):
    def follow(seconds):
        token = platform.token(tenant=world.tenant.name, exp=time.time() + seconds)
        metadata, responses = [("authorization", f"Bearer {token}")], []
        with pytest.raises(grpc.RpcError) as caught:
            responses += getattr(grpc_stub, rpc.method.name)(rpc.sample.request(world), metadata=metadata, timeout=60)
        assert refusal(caught.value).reason == "TOKEN_EXPIRED"
        return responses

    # On a slow machine the first token may expire before the stream has begun.
    assert follow(1) or follow(10)
