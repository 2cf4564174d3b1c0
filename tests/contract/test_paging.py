"""Every list gives each item once, in one order, whatever the size of its pages."""

import copy

from grpc import StatusCode

from tests.contract.rpc_catalog import only
from tests.support.waiting import eventually
from wakeline.type.v1.options_pb2 import ROLE_RUN
from wakeline_chassis.paging import Cursor


def has(name):
    return only(lambda rpc: name in rpc.method.input_type.fields_by_name)


def page(rpc, world, **fields):
    request = copy.deepcopy(rpc.sample.request(world))
    for name, value in fields.items():
        setattr(request, name, value)
    return request


@has("page_size")
def test_pages_of_any_size_make_the_same_list(call, rpc, world, owner_token):
    (listed,) = (field.name for field in rpc.method.output_type.fields if field.is_repeated)

    def pages(size):
        token = ""
        for _ in range(500):
            answer = call(owner_token, page(rpc, world, page_size=size, page_token=token)).answer
            yield list(getattr(answer, listed))
            if not (token := answer.next_page_token):
                return
        raise AssertionError("The pages have no end")

    def agree():
        whole = [each for items in pages(2**31 - 1) for each in items]
        assert len(whole) > 1, "the sample must list several items"
        # At most seven pages, and for most lists a last one that is not full.
        for size in {1 + len(whole) // 7, len(whole) - 1, len(whole)}:
            assert list(pages(size)) == [whole[start : start + size] for start in range(0, len(whole), size)]
        return True

    # Background work may add an item between two pages.
    eventually(agree, timeout=20)


@has("page_size")
def test_a_token_serves_only_the_request_and_the_tenant_that_got_it(call, rpc, world, owner_token):
    token = call(owner_token, page(rpc, world, page_size=1)).answer.next_page_token
    assert call(owner_token, page(rpc, world, page_token=token)).code == StatusCode.OK
    for altered in (token[:-2], token[::-1], token.swapcase()):
        assert "page_token" in call(owner_token, page(rpc, world, page_token=altered)).fields
    if ROLE_RUN not in rpc.roles:
        foreign = call(world.stranger.token("admin", "operator"), page(rpc, world, page_token=token))
        assert "page_token" in foreign.fields or foreign.code == StatusCode.NOT_FOUND
    if "id_prefix" in rpc.method.input_type.fields_by_name:
        assert "page_token" in call(owner_token, page(rpc, world, page_token=token, id_prefix="a")).fields


@has("page_token")
def test_a_forged_position_is_refused_or_read_within_the_callers_scope(call, rpc, world, owner_token):
    """Anyone can forge a page token, because its checksum uses no secret."""
    cursor = Cursor(rpc.sample.request(world), world.tenant.name)
    for position in ([0], [2**58 - 1], ["z"], [2**58 - 1, "z"], [1, 2**58 - 1], [-1], ["\0"], [[]]):
        outcome = call(owner_token, page(rpc, world, page_token=cursor.token(position)))
        assert outcome.code == StatusCode.OK or "page_token" in outcome.fields, (position, outcome)


@has("page_token")
def test_a_token_that_was_never_given_out_is_refused(call, rpc, world, owner_token):
    assert "next_page_token" in rpc.method.output_type.fields_by_name
    for token in ("1", "W10", "é\0"):
        assert "page_token" in call(owner_token, page(rpc, world, page_token=token)).fields
