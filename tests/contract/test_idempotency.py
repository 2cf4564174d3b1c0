"""Every write is safe to repeat, and a repeat cannot change what was written."""

import copy
import functools
from concurrent.futures import ThreadPoolExecutor

import pytest
from grpc import StatusCode

from tests.contract.proto_declarations import item, rules
from tests.contract.rpc_catalog import only
from tests.contract.valid_messages import plain, replaced
from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.type.v1.options_pb2 import FORMAT_ID
from wakeline_chassis.services import SERVICES

pytestmark = only(lambda rpc: not rpc.is_read)

# Counts a tenant's rows in each table of a schema, except the queues, which fill and drain by themselves.
_ROWS = """
    SELECT tablename, query_to_xml(
        format('SELECT count(*) FROM %I.%I WHERE tenant_id = %L', schemaname, tablename, $2::text), false, true, ''
    )::text
    FROM pg_tables WHERE schemaname = $1 AND tablename !~ '_version$|^(outbox|inbox|work)$'
"""


@pytest.fixture
def written(rpc, world):
    return rpc.sample.write.renewed(rpc.sample.request(world))


@pytest.fixture
def answer(call, rpc, owner_token):
    def answer(request):
        outcome = call(owner_token, request)
        assert outcome.code == rpc.sample.owner, outcome
        for *above, name in (path.split(".") for path in rpc.sample.write.varies):
            functools.reduce(getattr, above, outcome.answer).ClearField(name)
        return outcome

    return answer


def test_a_repeat_gives_the_same_answer_and_adds_no_row(rpc, world, status, written, answer):
    def rows():
        counts = sql(status.postgres.url, _ROWS, SERVICES[rpc.server].schema, world.tenant.name)
        return {table: count for table, count in counts if table not in rpc.sample.write.logged_in}

    def changes_nothing():
        first, before = answer(written), rows()
        assert answer(written) == first
        assert rows() == before
        return True

    # The first tries race, as a client's retry does with the call that it gave up on.
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(answer, [written] * 3))
    # Background work may change either between the two calls, so retry. A faulty repeat would fail every time.
    eventually(changes_nothing, timeout=20)


def test_the_same_id_with_other_content_conflicts_as_declared(call, rpc, world, owner_token, written, answer):
    write = rpc.sample.write
    content = [field for field in written.DESCRIPTOR.fields if field.name not in write.not_content]
    if write.other is None:
        names_a_row = [rules(field).required and rules(field).format == FORMAT_ID for field in content]
        assert all(names_a_row), "a write that has content needs `Write(other=...)` in its sample"
        return
    other = copy.deepcopy(written)
    write.other(other)
    assert other != written

    def first_write_wins():
        first = answer(written)
        outcome = call(owner_token, other)
        assert outcome.code == write.conflict, outcome
        assert answer(written) == first
        return True

    if write.conflict == StatusCode.OK:
        answer(written)
        assert call(owner_token, other).code == StatusCode.OK
        answer(written)
    else:
        eventually(first_write_wins, timeout=20)
    # Every field counts, so that a new one cannot be left out of the comparison.
    if write.conflict == StatusCode.ALREADY_EXISTS:
        altered = {field.name: replaced(written, (field,), [_other_value(written, field)]) for field in content}
        assert [name for name, request in altered.items() if call(owner_token, request).code == StatusCode.OK] == []


def _other_value(request, field):
    value = plain(field)
    if field.is_repeated:
        return value
    if not field.message_type:
        return value if value != getattr(request, field.name) else not value if value is True else value + 1
    inner = next(each for each in item(field).message_type.fields if not each.message_type)
    return replaced(value, (inner,), [_other_value(getattr(request, field.name), inner)])
