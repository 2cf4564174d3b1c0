"""The entries that a rewind removed can be found from the session's id alone, and restored."""

import wakeline
from tests.support.cli_runner import Shell
from tests.support.entry_builders import History, assistant, user
from wakeline.adapters.openai_agents import WakelineSession
from wakeline.history.v1.service_pb2 import ListEarlierHeadsRequest


def heads(history, session_id="s"):
    return history.stub.ListEarlierHeads(ListEarlierHeadsRequest(session_id=session_id)).heads


async def test_a_cleared_session_is_restored_from_its_id(platform, tenant):
    items = [{"role": "user", "content": "Where is my order?"}, {"role": "assistant", "content": "On its way."}]
    async with wakeline.AsyncClient(home=platform.home, token=tenant.token("author")) as client:
        session, shell = WakelineSession("support", client), Shell.of(tenant, "author", "member")
        await session.add_items(items)
        assert "never rewound" in shell.fails(3, "sessions restore support")
        await session.clear_session()
        assert "Where is my order?" in shell("sessions heads support")
        shell("sessions restore support")
        assert await session.get_items() == items


def test_each_rewind_is_listed_with_the_head_that_it_left_and_who_made_it(tenant, history):
    first = history.append(user("a"), assistant("b"), user("c")).checkpoint_id
    history.rewind(position=2)
    History(tenant.operator).rewind(position=0)
    second = history.append(user("compacted")).checkpoint_id
    history.rewind(checkpoint_id=first)

    listed = heads(history)
    assert [(each.head_position, each.preview.text, each.rewound_by) for each in listed] == [
        (1, "compacted", ""),
        (2, "a", "admin"),
        (3, "c", ""),
    ]
    assert (listed[0].checkpoint_id, listed[2].checkpoint_id) == (second, first)
    assert all(each.HasField("rewind_time") for each in listed)
    assert history.texts() == ["a", "b", "c"]


def test_a_fork_lists_its_own_heads_even_if_it_only_inherited_them(history):
    inherited = history.append(user("a")).checkpoint_id
    history.fork("fork")
    history.rewind("fork", position=0)
    assert not heads(history)
    history.delete()
    assert [each.checkpoint_id for each in heads(history, "fork")] == [inherited]
    history.rewind("fork", checkpoint_id=inherited)
    assert history.texts("fork") == ["a"]
