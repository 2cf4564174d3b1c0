"""Key rotation, issuer outages and stream time limits, each tested through a real gRPC port."""

import asyncio
import json
import socket
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import grpc
import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

import wakeline
from tests.support.waiting import soon
from wakeline.history.v1 import service_pb2 as pb
from wakeline_chassis.call_admission import Admission
from wakeline_chassis.errors import DomainError
from wakeline_chassis.identity.issuer_settings import Issuer
from wakeline_chassis.identity.keys import KeyFile, KeySet
from wakeline_chassis.identity.verifier import Verifier
from wakeline_chassis.rpc import interceptor, stream_time_limits
from wakeline_chassis.rpc.server import GrpcServer
from wakeline_chassis.settings import Address, ServiceSettings

KEYS = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("old", "new", "forged")}
WATCH = pb.WatchSessionRequest(session_id="s")


def token(key, *, key_id="", seconds=600, tenant="acme"):
    claims = {"iss": "login", "aud": "wakeline", "sub": "author", "role": "member", "tenant": tenant}
    header = {} if key_id is None else {"kid": key_id or key}
    return jwt.encode(claims | {"exp": time.time() + seconds}, KEYS[key], "ES256", header)


def pem(*keys):
    layout = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    return b"".join(key.public_key().public_bytes(*layout) for key in keys)


def key_set(*names):
    keys = [jwt.algorithms.ECAlgorithm.to_jwk(KEYS[name].public_key(), as_dict=True) | {"kid": name} for name in names]
    return json.dumps({"keys": keys}).encode()


class Servicer:
    def __init__(self):
        self.watchers = []

    def __getattr__(self, _):
        return self.GetSession

    async def GetSession(self, request, caller):  # noqa: N802
        return pb.GetSessionResponse()

    async def WatchSession(self, request, caller):  # noqa: N802
        self.watchers.append(caller)
        yield pb.WatchSessionResponse()
        await asyncio.Event().wait()

    async def ReadContent(self, request, caller):  # noqa: N802
        while True:
            yield pb.ReadContentResponse(data=bytes(2**20))


@asynccontextmanager
async def serving(**keys):
    """Starts a server that allows each tenant one call and two streams at once, with a drain time of an hour."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = Address(*free.getsockname())
    server, servicer = GrpcServer(ServiceSettings.model_construct(drain_seconds=3600), 2**20), Servicer()
    verifier = Verifier([Issuer(issuer="login", audience="wakeline", **keys)])
    admission = Admission(tenant_rate=10**6, tenant_concurrency=1, concurrency=100, tenant_streams=2)
    server.add(
        pb.DESCRIPTOR.services_by_name["SessionHistoryService"], servicer, verifier.caller, admission, frozenset()
    )
    await server.start(address)

    def client(**credential):
        return wakeline.AsyncClient(addresses={"session-history": str(address)}, limit_wait=0, **credential)

    async def answer(token):
        # On a bare channel, because the client would retry an outage.
        get = channel.unary_unary("/wakeline.history.v1.SessionHistoryService/GetSession")
        call = get(pb.GetSessionRequest(session_id="s").SerializeToString(), metadata=[bearer(token)])
        return (await call.code()).name

    try:
        async with grpc.aio.insecure_channel(str(address), [("grpc.http2.bdp_probe", 0)]) as channel:
            yield SimpleNamespace(answer=answer, client=client, channel=channel, server=server, servicer=servicer)
    finally:
        await server.stop()


def bearer(token):
    return "authorization", f"Bearer {token}"


@pytest.fixture
async def issuer():
    """A fake JWKS server that responds with `body`, and hangs while that is None."""
    issuer = SimpleNamespace(body=key_set("old"), status=200, fetches=0)

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        issuer.fetches += 1
        await soon(lambda: issuer.body is not None, timeout=600)
        writer.write(b"HTTP/1.1 %d -\r\ncontent-length: %d\r\n\r\n%b" % (issuer.status, len(issuer.body), issuer.body))
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as issuer.server:
        issuer.url = f"http://127.0.0.1:{issuer.server.sockets[0].getsockname()[1]}/keys"
        yield issuer


@pytest.fixture
def always_stale(monkeypatch):
    for source, name in [
        (KeySet, "FRESH_SECONDS"),
        (KeySet, "MIN_SECONDS_BETWEEN_FETCHES"),
        (KeyFile, "FRESH_SECONDS"),
    ]:
        monkeypatch.setattr(source, name, -1)


@pytest.fixture
async def replica(tmp_path):
    (tmp_path / "key.pem").write_bytes(pem(KEYS["old"]))
    async with serving(public_key_file=tmp_path / "key.pem") as replica:
        yield replica


async def wait_for_status(replica, token, code):
    async def has():
        return await replica.answer(token) == code

    await soon(has)


async def test_a_rotation_of_the_key_set_refuses_no_good_token_and_ends_those_of_the_old_key(issuer, monkeypatch):
    monkeypatch.setattr(KeySet, "MIN_SECONDS_BETWEEN_FETCHES", -1)
    old, new = token("old"), token("new")
    async with serving(jwks_url=issuer.url) as replica:
        assert [await replica.answer(each) for each in (old, new)] == ["OK", "UNAUTHENTICATED"]
        issuer.body = key_set("old", "new")
        assert [await replica.answer(each) for each in (new, old, token("new", key_id=None))] == ["OK"] * 3
        assert await replica.answer(token("forged", key_id="new")) == "UNAUTHENTICATED"

        issuer.body = key_set("new")
        monkeypatch.setattr(KeySet, "FRESH_SECONDS", -1)
        await wait_for_status(replica, old, "UNAUTHENTICATED")
        monkeypatch.setattr(KeySet, "FRESH_SECONDS", 300)
        assert await replica.answer(new) == "OK"


async def test_a_key_file_rotates_without_a_restart_and_outlives_a_bad_write(replica, tmp_path, always_stale):
    old, new = token("old"), token("new")
    for content, answers in [
        (pem(KEYS["old"]), ["OK", "UNAUTHENTICATED"]),
        (pem(rsa.generate_private_key(65537, 2048), KEYS["old"], KEYS["new"]), ["OK", "OK"]),
        (b"", ["OK", "OK"]),
        (pem(KEYS["new"])[:-40], ["OK", "OK"]),
        (b"\xef\xbb\xbf\r\n" + pem(KEYS["new"]).replace(b"\n", b"\r\n"), ["UNAUTHENTICATED", "OK"]),
    ]:
        (tmp_path / "key.pem").write_bytes(content)
        assert [await replica.answer(each) for each in (old, new)] == answers


async def test_unknown_keys_do_not_flood_the_issuer(issuer, monkeypatch):
    monkeypatch.setattr(KeySet, "MIN_SECONDS_BETWEEN_FETCHES", 3600)
    async with serving(jwks_url=issuer.url) as replica:
        answers = await asyncio.gather(*(replica.answer(token("forged", key_id=str(n))) for n in range(50)))
        assert {*answers, await replica.answer(token("forged"))} == {"UNAUTHENTICATED"}
    assert issuer.fetches == 1


@pytest.mark.parametrize(
    "outage",
    [
        {"status": 503},
        {"body": b"<html>"},
        {"body": b'{"keys": ["key"]}'},
        {"body": b"[" * 100_000},
        {"body": key_set("new") + b" " * KeySet.MAX_BYTES},
    ],
    ids=["error", "html", "shape", "deep", "large"],
)
async def test_known_keys_outlive_an_outage_and_an_unknown_one_is_told_to_retry(issuer, outage, monkeypatch):
    monkeypatch.setattr(KeySet, "MIN_SECONDS_BETWEEN_FETCHES", -1)
    async with serving(jwks_url=issuer.url) as replica:
        assert await replica.answer(token("old")) == "OK"
        vars(issuer).update(outage)
        assert [await replica.answer(token(key)) for key in ("new", "old")] == ["UNAVAILABLE", "OK"]
        issuer.status, issuer.body = 200, key_set("new")
        assert await replica.answer(token("new")) == "OK"


async def test_a_replica_starts_while_its_issuer_is_unreachable(issuer):
    issuer.server.close()
    async with serving(jwks_url=issuer.url) as replica:
        assert await replica.answer(token("old")) == "UNAVAILABLE"


async def test_an_issuer_that_hangs_does_not_hold_up_known_keys(issuer, always_stale, monkeypatch):
    monkeypatch.setattr(KeySet, "FETCH_SECONDS", 3600)
    async with serving(jwks_url=issuer.url) as replica:
        assert await replica.answer(token("old")) == "OK"
        issuer.body, fetches = None, issuer.fetches
        assert await replica.answer(token("old")) == "OK"
        await soon(lambda: issuer.fetches > fetches)
        monkeypatch.setattr(KeySet, "FRESH_SECONDS", 300)
        issuer.body = key_set("new")
        assert await replica.answer(token("new")) == "OK"


async def test_a_client_resumes_its_watch_with_the_token_that_replaced_one_that_expired(replica, tmp_path, monkeypatch):
    monkeypatch.setattr("wakeline._discovery.TokenFile._REREAD_SECONDS", -1)

    async def follow(client):
        async for _ in client.watch("s"):
            (tmp_path / "token").write_text(token("old", seconds=600))

    async def has_resumed(seconds):
        replica.servicer.watchers.clear()
        (tmp_path / "token").write_text(token("old", seconds=seconds))
        async with replica.client(token_file=tmp_path / "token") as client:
            following = asyncio.create_task(follow(client))
            await soon(lambda: len(replica.servicer.watchers) == 2 or following.done(), timeout=60)
            following.cancel()
            await asyncio.gather(following, return_exceptions=True)
        return len(replica.servicer.watchers) == 2

    # On a slow machine the first may expire before it is used.
    assert await has_resumed(1) or await has_resumed(10)


def open_stream(replica, method="WatchSession", request=WATCH):
    stream = replica.channel.unary_stream(f"/wakeline.history.v1.SessionHistoryService/{method}")
    return stream(request.SerializeToString(), metadata=[bearer(token("old"))])


async def test_watchers_have_their_own_quota(replica):
    watches = [open_stream(replica) for _ in range(2)]
    for watch in watches:
        await watch.read()
    assert await open_stream(replica).details() == "A tenant may have 2 open streams."
    assert await replica.answer(token("old")) == "OK"


async def test_watchers_do_not_hold_up_a_graceful_stop(replica):
    await (watch := open_stream(replica)).read()
    await replica.server.stop()
    assert (await watch.code(), "stopping" in await watch.details()) == (grpc.StatusCode.UNAVAILABLE, True)


async def test_a_call_that_a_stopping_replica_cancels_is_retried(replica, monkeypatch):
    class Cancelled(DomainError):
        status = reason = "CANCELLED"

    refusals, receive = [Cancelled("As gRPC's core does.")], interceptor.RequestReader.receive

    async def cancelled_at_first(*arguments):
        if refusals:
            raise refusals.pop()
        return await receive(*arguments)

    monkeypatch.setattr(interceptor.RequestReader, "receive", cancelled_at_first)
    async with replica.client(token=token("old")) as client:
        answer = await client.history.GetSession(pb.GetSessionRequest(session_id="s"))
    assert (answer, refusals) == (pb.GetSessionResponse(), [])


async def test_a_watch_is_ended_so_that_its_token_is_checked_again(replica, monkeypatch):
    monkeypatch.setattr(stream_time_limits, "FOLLOW_SECONDS", 0.05)
    await (watch := open_stream(replica)).read()
    assert (await watch.code(), "Resume" in await watch.details()) == (grpc.StatusCode.UNAVAILABLE, True)


async def test_a_watch_that_is_ended_during_its_first_response_is_told_so(replica, monkeypatch):
    monkeypatch.setattr(stream_time_limits, "FOLLOW_SECONDS", 0)
    async with replica.client(token=token("old"), timeout=20) as client:
        with pytest.raises(wakeline.Unavailable, match="Resume"):
            [each async for each in client.history.WatchSession(WATCH)]


async def test_a_reader_that_stalls_loses_its_slot(replica, monkeypatch):
    monkeypatch.setattr(stream_time_limits, "WRITE_SECONDS", 0.05)
    stream = open_stream(replica, "ReadContent", pb.ReadContentRequest(session_id="s", content_id="c"))
    await stream.read()
    await wait_for_status(replica, token("old"), "OK")
    stream.cancel()


async def test_a_sender_that_stalls_blocks_no_other_tenant_and_loses_its_slot(replica, monkeypatch):
    async def stall():
        get = replica.channel.stream_unary("/wakeline.history.v1.SessionHistoryService/GetSession")
        call = get(metadata=[bearer(token("old"))])
        await call.wait_for_connection()
        return call

    stalled = await stall()
    await wait_for_status(replica, token("old"), "RESOURCE_EXHAUSTED")
    assert await replica.answer(token("old", tenant="other")) == "OK"
    stalled.cancel()
    await wait_for_status(replica, token("old"), "OK")
    monkeypatch.setattr(interceptor, "READ_SECONDS", 0.05)
    assert "must arrive whole" in await (await stall()).details()
