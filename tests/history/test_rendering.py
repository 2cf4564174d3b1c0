"""Every rendering is one that its provider accepts."""

import json
import random

import pytest

import wakeline
from tests.history.check_rendering import check, sign
from tests.support.entry_builders import (
    ANTHROPIC,
    CHAT,
    FAMILY,
    FORMATS,
    IMAGE,
    RESPONSES,
    TRACE,
    assistant,
    call,
    entry,
    reasoning,
    result,
    signed,
    user,
)
from tests.support.sql import sql

each_format = pytest.mark.parametrize("form", FORMATS)


def rendered(history, form, session_id="s", **fields):
    context = history.render(form, session_id, **fields)
    check(form, context)
    return context


def notes(context):
    return {(note.reason, note.first_position) for note in context.notes}


@each_format
def test_a_window_has_no_result_without_its_call(history, form):
    history.append(user("Question"), call("c"), result("c", "Outcome"), assistant("Answer"))
    context = rendered(history, form, max_entries=2)
    assert [word in context.json for word in ("Question", "Outcome", "Answer")] == [False, False, True]
    assert {("OVER_BUDGET", 1), ("RESULT_WITHOUT_CALL", 3)} <= notes(context)


@each_format
def test_an_interrupted_call_gets_an_error_result(history, form):
    history.append(user("Go"), call("c"), user("Stop"))
    before = history.entries()
    context = rendered(history, form)
    assert context.json.index("was interrupted") < context.json.index("Stop")
    assert form != ANTHROPIC or '"is_error":true' in context.json
    assert notes(context) == {("CALL_INTERRUPTED", 2)}
    assert history.entries() == before


@each_format
def test_a_result_without_a_call_is_left_out(history, form):
    history.append(user("Go"), result("never", "Orphan"))
    context = rendered(history, form)
    assert "Orphan" not in context.json
    assert notes(context) == {("RESULT_WITHOUT_CALL", 2)}


def test_parallel_calls_stay_together(history):
    history.append(user("Go"), assistant("Looking"), *map(call, "abc"), *(result(each, each) for each in "cab"))
    chat = rendered(history, CHAT).arguments()["messages"]
    assert [message["role"] for message in chat] == ["user", "assistant", "tool", "tool", "tool"]
    assert [(message["tool_call_id"], message["content"]) for message in chat[2:]] == [(x, x) for x in "abc"]
    _, asked, answered = rendered(history, ANTHROPIC).arguments()["messages"]
    assert [block["type"] for block in asked["content"]] == ["text"] + ["tool_use"] * 3
    assert [block["tool_use_id"] for block in answered["content"]] == list("abc")


@each_format
def test_broken_arguments_are_stored_exactly_and_rendered_valid(history, form):
    broken = ['{"path": "a', "[1]", '{"a": NaN}', '{"a": "\\ud800"}', "[" * 100_000, "{} {}"]
    history.append(user("Go"), *(call(f"c{number}", text) for number, text in enumerate(broken)))
    assert history.texts()[1:] == broken
    assert notes(rendered(history, form)) >= {("ARGUMENTS_INVALID", position) for position in range(2, 8)}


def test_a_long_call_id_gets_one_short_and_stable_alias(history):
    call_id = "call_" + "a" * 24 + "|fc_" + "b" * 20
    history.append(user("Go"), call(call_id), result(call_id, "ok"))
    _, asked, answered = rendered(history, CHAT).arguments()["messages"]
    alias = answered["tool_call_id"]
    assert (len(call_id), asked["tool_calls"][0]["id"]) == (53, alias)
    history.fork("f")
    history.append(user("More"), to="f")
    assert [rendered(history, form, "f").json.count(alias) for form in FORMATS] == [2, 2, 2]


@each_format
def test_an_image_with_an_empty_caption_is_only_the_image(history, form):
    history.append(user("", IMAGE, " \n"))
    ((message,),) = rendered(history, form).arguments().values()
    assert ["image" in part["type"] for part in message["content"]] == [True]


def test_thinking_in_the_turns_that_a_summary_keeps_is_left_out_from_then_on(history):
    history.append(entry("system", "Rules"), user("Old"), assistant("Older"), user("Kept"))
    before = history.append(signed("Bound"), assistant("Reply")).checkpoint_id
    history.append(entry("summary", "Gist", summary_end_position=3))
    for turn in range(2):
        history.append(user("Next"), signed(f"Fresh {turn}"), assistant("Reply"))
        context = rendered(history, ANTHROPIC)
        assert all(word in context.json for word in ("Rules", "Gist", "Kept", f"Fresh {turn}"))
        assert not any(word in context.json for word in ("Old", "Bound"))
        assert {("SUMMARIZED", 1), ("THINKING_STALE", 5)} <= notes(context)
    assert "Bound" in rendered(history, ANTHROPIC, checkpoint_id=before).json
    assert "Old" in history.texts()


def test_one_vendors_reasoning_is_left_out_for_another(history):
    made = {"provider": "openai", "model": "o"}
    history.append(
        user("Go"),
        reasoning("rs_1", **made),
        assistant("Text", provenance={**made, "item_id": "msg_1", "phase": "commentary"}),
        call("c", provenance={**made, "item_id": "fc_1"}),
        result("c", "ok"),
        signed("Pondering", provenance={"provider": "anthropic"}),
        assistant("Done"),
    )
    own = rendered(history, RESPONSES, **made)
    assert [item.get("id") for item in own.arguments()["input"]] == [None, "rs_1", "msg_1", "fc_1", None, None]
    assert "Pondering" not in own.json
    assert "Pondering" in rendered(history, ANTHROPIC, provider="anthropic").json
    for form, audience in (
        (CHAT, {}),
        (ANTHROPIC, {}),
        (RESPONSES, {"provider": "azure"}),
        (RESPONSES, {"model": "x"}),
    ):
        context = rendered(history, form, **audience)
        assert not any(word in context.json for word in ("rs_1", "msg_1", "fc_1", "encrypted", "Weighing"))
        assert all(word in context.json for word in ("Text", "lookup", "Done"))
        assert ("THINKING_FOREIGN", 2) in notes(context)
        assert form != RESPONSES or '"phase":"commentary"' in context.json


def test_reasoning_without_encrypted_content_takes_its_dependants_ids_with_it(history):
    history.append(
        user("Go"), reasoning("rs_1", encrypted=None), call("c", provenance={"item_id": "fc_1"}), result("c")
    )
    context = rendered(history, RESPONSES)
    assert [(item["type"], item.get("id")) for item in context.arguments()["input"]] == [
        ("message", None),
        ("function_call", None),
        ("function_call_output", None),
    ]
    assert notes(context) == {("THINKING_UNSEALED", 2), ("ITEM_ID", 3)}


def test_a_result_is_cut_between_characters(history):
    history.append(user("Go"), call("c"), result("c", FAMILY * 100))
    for limit in range(72, 90):
        content = rendered(history, CHAT, max_result_bytes=limit).arguments()["messages"][-1]["content"]
        assert content == FAMILY * 4 + "\n[The rest was cut.]"


def test_a_long_text_does_not_push_out_the_texts_after_it(history):
    history.append(user("Go"), call("c"), result("c", "a" * 1000, "Short.", "b" * 1000))
    content = rendered(history, CHAT, max_result_bytes=206).arguments()["messages"][-1]["content"]
    assert content == f"{'a' * 100}\n[The rest was cut.]\nShort.\n{'b' * 100}\n[The rest was cut.]"


def test_arguments_keep_their_bytes(history):
    arguments = '{"z": 1.50,  "a": "\\u00e9é"}'
    history.append(user("Go"), call("c", arguments), result("c", "ok"))
    assert history.texts()[1] == arguments
    assert f'"input":{arguments}' in rendered(history, ANTHROPIC).json
    assert all(json.dumps(arguments, ensure_ascii=False) in rendered(history, form).json for form in (CHAT, RESPONSES))


def test_a_huge_result_is_stored_whole_and_rendered_cut(history):
    history.append(user("Go"), call("c"), result("c", "r" * 11_000_000), user("u" * 11_000_000))
    assert history.texts(start_position=3, limit=1) == ["r" * 11_000_000]
    for form in FORMATS:
        context = rendered(history, form)
        assert "r" * 2**20 + "\\n[The rest was cut.]" in context.json
        assert notes(context) == {("TOO_LARGE", 3), ("TOO_LARGE", 4)}


@each_format
def test_a_fork_renders_the_same_shortened_context(history, form):
    at = history.append(user("Old"), assistant("Older"), entry("summary", "Gist"), user("New")).checkpoint_id
    context = rendered(history, form)
    history.append(entry("summary", "Later"))
    history.fork("f", checkpoint_id=at)
    assert rendered(history, form, "f") == context
    assert ("Gist" in context.json, "Old" in context.json) == (True, False)


@each_format
def test_a_budget_keeps_the_instructions_and_as_many_of_the_latest_turns_as_fit(history, form):
    history.append(entry("system", "Rules"), *(user(f"<{number}>" + "x" * 100) for number in range(500)))
    context = rendered(history, form, max_bytes=4000)
    assert 3800 < len(context.json) <= 4000
    assert all(word in context.json for word in ("Rules", "<499>"))
    history.append(user("Last" + "é" * 50_000))
    context = rendered(history, form, max_bytes=4000)
    assert len(context.json.encode()) <= 4000
    assert all(word in context.json for word in ("Rules", "Last", "was cut"))


def test_a_cached_rendering_is_resumed_unless_its_checkpoint_names_another_entry(history, admin_url, tenant):
    def overwrite(position):
        """Replaces a stored entry, as a database restore followed by other appends would."""
        (stored,) = history.entries(start_position=position, limit=1)
        stored.entry_id, stored.parts[0].text = "another", "Overwritten"
        update = "UPDATE session_history.entries SET body = $1 WHERE tenant_id = $2 AND position = $3"
        sql(admin_url, update, stored.SerializeToString(), tenant.name, position)

    def texts():
        return [message["content"] for message in rendered(history, CHAT).arguments()["messages"]]

    history.append(user("One"), user("Two"))
    texts()
    overwrite(1)
    history.append(user("Three"))
    assert texts() == ["One", "Two", "Three"], "what was rendered is not read again"
    overwrite(3)
    assert texts() == ["Overwritten", "Two", "Overwritten"]


def test_a_budget_that_nothing_fits_is_refused(history):
    history.append(user("Go"), *(call(str(number)) for number in range(50)))
    with pytest.raises(wakeline.FailedPrecondition, match="1,024 bytes"):
        history.render(CHAT, max_bytes=1024)


def test_a_tools_image_reaches_chat_completions_in_a_user_message(history):
    history.append(user("Go"), call("a"), call("b"), result("a", IMAGE), result("b", "ok", TRACE))
    messages = rendered(history, CHAT).arguments()["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "tool", "user"]
    assert messages[-1]["content"][-1]["image_url"]["url"] == "data:image/png;base64,iVBOR/8A"


@pytest.mark.parametrize("between", [[], [entry("system", "Rules")]], ids=["window", "instruction"])
def test_an_item_that_is_parted_from_its_reasoning_loses_its_id(history, between):
    first, second = (assistant("Text", provenance={"item_id": item_id}) for item_id in ("msg_1", "msg_2"))
    history.append(user("Go"), reasoning("rs_1"), *between, first, reasoning("rs_2"), second)
    context = history.render(RESPONSES, max_entries=0 if between else 3)
    items = check(RESPONSES, context, reasoning_of={"msg_1": "rs_1", "msg_2": "rs_2"})["input"]
    assert [item["id"] for item in items if "id" in item] == ["rs_2", "msg_2"]
    assert ("ITEM_ID", 3 + len(between)) in notes(context)


def test_thinking_that_answered_instructions_alone_keeps_its_signature(history):
    history.append(entry("system", "Greet the user."))
    history.append(signed("Pondering", sign(rendered(history, ANTHROPIC).arguments())), assistant("Hello"), user("Hi"))
    assert "Pondering" in rendered(history, ANTHROPIC).json


def test_thinking_that_follows_an_interrupted_call_keeps_its_signature(history):
    history.append(user("Go"), call("c"))
    history.append(signed("Pondering", sign(rendered(history, ANTHROPIC).arguments())), assistant("Sorry"), user("Hi"))
    assert "Pondering" in rendered(history, ANTHROPIC).json
    history.append(result("c", "Late"))
    assert ("THINKING_STALE", 3) in notes(rendered(history, ANTHROPIC))


@each_format
def test_media_that_no_provider_could_load_is_left_out(history, form):
    urls = ("file:///tmp/a.png", "a.png", "data:image/png;base64,", "data:image/tiff;base64,AAAA")
    unloadable = [{"media_type": "image/png", "data": b""}, *({"url": url} for url in urls)]
    history.append(*(user("Look", {"media": media}) for media in unloadable))
    context = rendered(history, form)
    assert "image" not in context.json
    assert notes(context) == {("MEDIA_UNSUPPORTED", position) for position in range(1, 6)}


@each_format
def test_an_image_in_a_data_url_is_rendered_like_one_in_bytes(history, form):
    history.create("inline")
    history.append(user(IMAGE), to="inline")
    history.append(user({"media": {"url": "data:image/png;base64,iVBOR/8A"}}))
    assert rendered(history, form).json == rendered(history, form, "inline").json


def test_arguments_with_a_number_that_overflows_can_still_be_sent(history):
    history.append(user("Go"), call("c", '{"a": 1e999}'), result("c", "ok"))
    assert "1e999" in json.dumps(rendered(history, ANTHROPIC).arguments(), allow_nan=False)


class Writer:
    """Writes random entries, and signs its thinking as a real model would, over the context that it was sent."""

    def __init__(self, history, seed):
        self.history, self.random, self.session = history, random.Random(seed), "s"
        self.reasoning_of, self.calls, self.number = {}, ["stray"], 0
        self.budget = self.random.choice([{}, {}, {"max_bytes": 6000}, {"max_entries": 12}, {"max_result_bytes": 64}])

    def step(self):
        self.number += 1
        actions = [self.say, self.answer, self.results, self.summarize, self.fork, self.rewind]
        self.random.choices(actions, [4, 6, 5, 1, 1, 1])[0]()

    def text(self):
        return self.random.choice(["", " ", "Plain", "nul\0", FAMILY * 30, '"\\' * 20])

    def append(self, *entries):
        self.history.append(*entries, to=self.session)

    def say(self):
        kind = self.random.choice(["user", "user", "user", "system", "opaque"])
        self.append(entry(kind, self.text(), *self.random.choice([[], [], [IMAGE]])))

    def answer(self):
        self.append(entry("continuation"))
        sent = self.history.render(ANTHROPIC, self.session, **self.budget).arguments()
        rs = f"rs_{self.number}"
        thinking = self.random.choice(
            [[], [signed("Hm", sign(sent))], [signed("Hm", sign(sent))], [reasoning(rs)], [reasoning(rs, None)]]
        )
        outputs = [assistant(self.text(), provenance={"item_id": f"msg_{self.number}"})] * self.random.randrange(2)
        for index in range(self.random.randrange(4)):
            call_id = self.random.choice(["same", f"c{self.number}{index}", "é|" * 30])
            arguments, name = self.random.choice(["{}", "", '{"a', '{"z":1}']), self.random.choice(["ok", "a.b c"])
            outputs.append(call(call_id, arguments, name, provenance={"item_id": f"fc_{self.number}_{index}"}))
            self.calls.append(call_id)
        self.reasoning_of |= {output.provenance.item_id: rs for output in outputs}
        if thinking or outputs:
            self.append(*thinking, *outputs)

    def results(self):
        chosen = self.random.choices(self.calls[-4:], k=self.random.randint(1, 3))
        self.append(*(result(each, self.text(), *self.random.choice([[], [TRACE], [IMAGE]])) for each in chosen))

    def summarize(self):
        self.append(entry("summary", self.text(), summary_end_position=self.position()))

    def fork(self):
        at = self.history.entries(self.session, start_position=self.position(), limit=1)
        name = f"fork-{self.number}"
        self.session = self.history.fork(name, self.session, checkpoint_id=at[0].checkpoint_id if at else "").session_id

    def rewind(self):
        self.history.rewind(self.session, position=self.position())

    def position(self):
        head = self.history.get(self.session).head_position
        return self.random.randint(head // 2, head)


@pytest.mark.parametrize("seed", range(8))
def test_random_transcripts_forks_and_rewinds_keep_every_providers_rules(history, seed):
    writer, contexts = Writer(history, seed), {}
    for _ in range(35):
        writer.step()
        for form in FORMATS:
            context = contexts[form] = history.render(form, writer.session, **writer.budget)
            check(form, context, reasoning_of=writer.reasoning_of)
            assert len(context.json.encode()) <= writer.budget.get("max_bytes", 2**25)
        # These limits are new and never reached, so this rendering cannot resume from a cached one.
        unmet = {"max_bytes": 2**25 - writer.number, "max_entries": 20_000 - writer.number}
        one = list(contexts)[writer.number % len(contexts)]
        assert history.render(one, writer.session, **(unmet | writer.budget)) == contexts[one]
    writer.append(user("Afterwards"))
    again = history.render(form, writer.session, checkpoint_id=context.checkpoint_id, **writer.budget)
    assert again == context or not context.checkpoint_id
