"""Tests complete turns against scripted servers that imitate real providers."""

import json
from pathlib import Path

import pytest

from tests.runtime import provider_imitations as servers
from tests.runtime.model_streams import chat, message, sse
from tests.runtime.provider_imitations import DIALECTS, MUSING, SIGNATURE, refusal
from tests.runtime.test_built_in_agent import LOOK, on, rebuilt
from tests.support.launch_executions import Held, in_order, of_kind, restart_runtime, status
from tests.support.scripted_model import API_NAMES, Raw, Say
from tests.support.waiting import eventually
from wakeline.history.v1.entry_pb2 import ENTRY_KIND_SUMMARY
from wakeline.history.v1.service_pb2 import ForkSessionRequest
from wakeline.publisher.v1.task_pb2 import TASK_STATUS_FAILED
from wakeline.type.v1.usage_pb2 import Usage
from wakeline_runtime import prompts
from wakeline_runtime.agents.builtin.truncation_detection import TruncationDetector
from wakeline_runtime.models.incremental_json import encode_body


def roaming(agents, model, prompt="Go.", **fields):
    return agents.launch(prompt, "roamer", base={"model": model}, **fields)


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
def test_a_review_is_published_and_each_request_can_be_rebuilt(agents, tenant, model, dialect):
    model.answer = dialect.reviewer
    pull = tenant.connect(agent_profile=dialect.name).open()

    run = tenant.run(tenant.completed(pull))

    published = tenant.sandbox.published(pull)
    assert [len(review.comments) for review in published.reviews] == [3]
    assert MUSING not in str(published) + tenant.execution(tenant.task(pull)).last_answer
    assert rebuilt(agents, run.run_id) == [request.body for request in model.requests]
    assert (run.usage.total.complete, len(model.requests) < 10) == (True, True)


def test_negotiated_settings_are_reused_after_the_first_turn(agents, model):
    model.answer = lambda request: servers.current_openai(request, Say("Done."))

    answers = [agents.idle(roaming(agents, "gateway:gpt-6.2-sol")).last_answer for _ in range(2)]

    assert answers == ["Done."] * 2
    assert [request.api for request in model.requests] == ["chat_completions", "responses", "responses"]


def test_an_api_that_was_named_is_not_changed_and_the_error_says_which_is_needed(agents, model):
    model.answer = lambda request: servers.current_openai(request, Say("Done."))

    error = agents.idle(agents.launch(**on("chat_completions"))).error

    assert (error.reason, len(model.requests), "Give api=responses" in error.message) == ("MODEL_REJECTED", 1, True)


def test_a_signature_goes_back_after_a_crash_and_a_fork_and_to_no_other_provider(agents, model, desk, platform):
    script = in_order(LOOK)
    model.answer = lambda request: servers.gemini(request, script(request))
    held = Held(model.answer)
    model.answer = lambda request: (held if request.tool_results else held.answer)(request)
    launched = roaming(agents, "gateway:gemini")
    eventually(lambda: held.waiting)
    restart_runtime(platform)
    held.release.set()
    assert agents.idle(launched).last_answer == "Done."

    def sent_by_a_fork(name, choice):
        head = agents.entries(launched)[-1].checkpoint_id
        fork = ForkSessionRequest(session_id=name, source_session_id=launched.session_id, checkpoint_id=head)
        agents.client.history.ForkSession(fork)
        assert not agents.idle(roaming(agents, choice, session_id=name)).HasField("error")
        return next(each for each in model.requests[-1].body["messages"] if "tool_calls" in each)

    after_the_crash = model.requests[-1].body["messages"][2]["tool_calls"][0]
    assert (after_the_crash["extra_content"], after_the_crash["id"]) == (SIGNATURE, "functions.desk__look:0")
    assert sent_by_a_fork("same", "gateway:gemini")["tool_calls"] == [after_the_crash]
    model.answer = lambda request: servers.deepseek(request, Say("Done."))
    foreign = sent_by_a_fork("other", "gateway:deepseek")
    assert (foreign["reasoning_content"], "extra_content" in foreign["tool_calls"][0]) == ("", False)


def test_gemini_takes_over_a_session_whose_calls_it_did_not_sign(agents, model, desk):
    model.answer = in_order(LOOK)
    first = agents.launch(base={"end_when_idle": True})
    agents.idle(first)
    model.answer = lambda request: servers.gemini(request, Say("Done."))

    assert agents.idle(roaming(agents, "gateway:gemini", session_id=first.session_id)).last_answer == "Done."


def verbose_tool_caller(desk, summarize):
    def answer(request):
        if any(prompts.SUMMARY.text in text for text in request.user_texts):
            return summarize(request)
        look = Say(thinking="Hm.", calls=[("desk__look", {"text": "word ", "repeat": 800})])
        return look if len(desk.calls) < 6 else Say("Done.")

    return answer


def test_reasoning_still_goes_back_with_its_calls_after_a_summary(agents, model, desk):
    model.answer = verbose_tool_caller(desk, lambda request: Say("I looked."))

    events = agents.events(agents.launch(**on("small-chat_completions")))

    callers = [each for request in model.requests for each in request.body["messages"] if "tool_calls" in each]
    assert of_kind(events, "context_summarized")
    assert {each.get("reasoning_content") for each in callers} == {"Hm."}


def test_a_summary_request_differs_from_the_last_only_after_anthropics_cache_breakpoint(agents, model, desk):
    model.answer = verbose_tool_caller(desk, lambda request: Say("I looked."))

    agents.idle(agents.launch(**on("small-anthropic_messages")))

    index = next(n for n, request in enumerate(model.requests) if prompts.SUMMARY.text in request.user_texts)
    last, summary = model.requests[index - 1].body, model.requests[index].body
    assert summary["messages"][-1]["content"].pop() == {"type": "text", "text": prompts.SUMMARY.text}
    assert summary == last


@pytest.mark.parametrize("first", [Say("Half of a summ", cut_off=True), LOOK], ids=["cut off", "a call"])
def test_an_incomplete_summary_is_discarded(agents, model, desk, first):
    model.answer = verbose_tool_caller(desk, lambda request: first if request.may_call_tools else Say("I looked."))

    launched = agents.launch(**on("small-anthropic_messages"))

    assert agents.idle(launched).last_answer == "Done."
    assert {each.parts[0].text for each in agents.entries(launched) if each.kind == ENTRY_KIND_SUMMARY} == {"I looked."}


def test_a_model_that_cannot_summarize_is_asked_only_twice(agents, model, desk):
    model.answer = verbose_tool_caller(desk, lambda request: Say())

    launched = agents.launch(**on("small-chat_completions"))

    assert agents.idle(launched).last_answer == "Done."
    assert [call.context.stage for call in agents.calls(launched.run_id)].count("summary") == 2


def test_mistral_gets_no_users_message_directly_after_a_result(agents, model, desk):
    def mistral(request):
        if "tool user" in " ".join(each["role"] for each in request.body["messages"]):
            return refusal("Unexpected role 'user' after role 'tool'")
        return Say("Done.") if len(request.user_texts) > 1 else Say() if request.tool_results else LOOK

    model.answer = mistral

    assert agents.idle(roaming(agents, "gateway:scripted")).last_answer == "Done."


SHORT = {
    "MODEL_EMPTY_REPLY": Say(" ", thinking="Hm."),
    "MODEL_ANSWER_CUT_OFF": Say("It is safe to merge", cut_off=True),
}


@pytest.mark.parametrize("api", API_NAMES)
@pytest.mark.parametrize("reason", SHORT)
def test_an_incomplete_reply_is_retried_three_times(agents, model, api, reason):
    model.answer = lambda request: SHORT[reason] if len(model.requests) < 3 else Say("Whole.")
    assert agents.idle(agents.launch(**on(api))).last_answer == "Whole."

    model.answer = lambda request: SHORT[reason]
    model.requests.clear()
    execution = agents.idle(agents.launch(**on(api)))
    assert (status(execution), execution.error.reason, len(model.requests)) == ("failed", reason, 4)


def test_a_text_only_reply_never_completes_a_review_and_why_explains_it(agents, tenant, model, platform):
    model.answer = lambda request: Say("It looks fine to me.")
    task = tenant.task(tenant.connect(agent_profile="xai").open(), TASK_STATUS_FAILED)

    assert (tenant.execution(task).error.reason, len(model.requests)) == ("MODEL_NO_REVIEW", 4)
    assert "call submit_review" in model.requests[-1].user_texts[-1]
    tenant.run(task)
    why = platform.cli("why", task.run_id, env={"WAKELINE_TOKEN": tenant.token("author")}, check=True).stdout
    assert (why.count("Wakeline, reminder"), "never called submit_review" in why) == (3, True)


def test_a_published_review_needs_no_final_message(tenant, model):
    model.answer = lambda request: say if (say := servers.review(request)).calls else Say()

    execution = tenant.execution(tenant.completed(tenant.connect(agent_profile="opinionated").open()))

    assert (status(execution), len(model.requests[-1].user_texts)) == ("completed", 1)
    assert model.requests[-1].tool_results[-1] == "The review is published."


POST = [{"type": "tool_use", "id": "toolu_1", "name": "desk__post", "input": {}}]
CHAT_POST = {"tool_calls": [{"index": 0, "id": "c", "function": {"name": "desk__post", "arguments": "{}"}}]}
REFUSALS = {
    "anthropic_messages": message(POST, POST, stop_reason="refusal", stop_details={"explanation": "Not this."}),
    "chat_completions": chat(CHAT_POST, {"content": "Not this."}, finish_reason="content_filter"),
    "responses": [
        {
            "type": "response.completed",
            "response": {"output": [{"type": "message", "content": [{"refusal": "Not this."}]}]},
        }
    ],
}


@pytest.mark.parametrize("api", REFUSALS)
def test_a_refusal_is_named_and_none_of_its_calls_is_run(agents, model, desk, api):
    model.answer = lambda request: Raw(sse(REFUSALS[api]))

    error = agents.idle(agents.launch(**on(api))).error

    assert (error.reason, 'It said: "Not this."' in error.message) == ("MODEL_REFUSED", True)
    assert (desk.calls, len(model.requests)) == ([], 1)


def test_a_spend_limit_stops_at_once_and_an_overload_is_waited_out(agents, model):
    model.answer = lambda request: refusal("This request would exceed your account's monthly spend limit.", 429)
    error = agents.idle(agents.launch()).error
    assert ("monthly spend limit" in error.message, "Add credit" in error.message, len(model.requests)) == (
        True,
        True,
        1,
    )

    model.answer = servers.overloaded_once(lambda request: Say("Done."))
    assert agents.idle(agents.launch()).last_answer == "Done."


def test_a_request_too_large_for_the_rate_limit_is_shrunk_and_the_user_is_told(agents, model):
    too_large = refusal("Request too large for m on tokens per min (TPM): Limit 15000, Requested 25000.", 429)
    model.answer = lambda request: too_large if len(str(request.body)) > 60_000 else Say("It fits.")

    launched = agents.launch("word " * 20_000)

    assert agents.idle(launched).last_answer == "It fits."
    assert len(of_kind(agents.events(launched), "context_cut")) == 1


def test_the_providers_message_is_bounded_and_has_no_secret(agents, model, platform):
    def echo(request):
        key = request.headers["x-gateway-key"]
        return refusal(f"Bad {key} or sk-proj-****wxyz\x1b[2J for postgres://app:hunter2@db/prod. {'More. ' * 5000}")

    model.answer = echo
    launched = roaming(agents, "gateway:scripted")

    message = agents.idle(launched).error.message
    assert "(HTTP 400). It said:" in message
    assert "Bad [secret] or [redacted] [2J for postgres://app:[redacted]@db/prod. More." in message
    assert len(message) < 1000
    assert "More." not in str([*agents.calls(launched.run_id), agents.run(launched.run_id), platform.log("runtime")])


def test_a_million_token_context_is_used_and_the_output_limit_is_the_models(agents, model):
    prompt = "word " * 190_000

    launched = roaming(agents, "anthropic_messages:claude-sonnet-5-5", prompt)

    assert agents.idle(launched).last_answer == "Done."
    assert [(each.body["max_tokens"], each.user_texts == [prompt]) for each in model.requests] == [(128_000, True)]


def test_one_hour_cache_writes_and_reasoning_outside_the_output_are_paid_for(agents, model):
    written = {"input_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 100_000}
    written["cache_creation"] = {"ephemeral_1h_input_tokens": 100_000}
    events = message([{"type": "text", "text": "Done."}], first=written, last={"output_tokens": 1000})
    model.answer = lambda request: Raw(sse(events))
    # It costs $2 for a million tokens of input, twice that for an hour in the cache, and $10 for output.
    assert agents.run(roaming(agents, "anthropic_messages:claude-sonnet-5-5").run_id).cost.amount == "0.41"

    model.answer = lambda request: servers.xai(request, Say("Done."))
    run = agents.run(agents.launch().run_id)
    assert (run.usage.output.value, run.cost.amount) == (50, "0.0006")


def test_a_prompt_that_the_server_cut_is_an_error_and_its_reply_is_not_acted_on(agents, model, desk):
    model.answer = lambda request: Say(calls=[("desk__post", {})], usage=(2050, 10))

    launched = agents.launch("word " * 20_000)

    error = agents.idle(launched).error
    assert (error.reason, "read only 2,050 tokens" in error.message, desk.calls) == ("MODEL_PROMPT_CUT", True, [])
    assert agents.run(launched.run_id).usage.input.value == 2050


CODE = Path(json.__file__).with_name("decoder.py").read_text()


@pytest.mark.parametrize(
    ("conversations", "was_truncated"),
    [
        ([([CODE], 3000), ([CODE, CODE], 6000)], False),
        ([([CODE], 3000), ([CODE, CODE[:5000]], 2050)], True),
        ([([CODE], 3900), ([CODE, CODE], 4096)], True),
        ([([CODE, CODE], 6000), (["A summary.", CODE], 3010)], False),
        ([(["=" * 400_000 + " " * 400_000], 9000)], False),
        ([([CODE * 9], 1)], False),
        ([([CODE * 9], 512)], True),
    ],
    ids=["whole", "halved", "stuck at the limit", "summarized", "compressible", "placeholder", "tiny context"],
)
def test_truncation_is_distinguished_from_a_prompt_with_few_tokens(conversations, was_truncated):
    detector = TruncationDetector()

    verdicts = [
        detector.was_truncated(
            encode_body({"messages": [{"content": each} for each in texts]}), Usage(input={"value": count})
        )
        for texts, count in conversations
    ]

    assert verdicts == [False] * (len(verdicts) - 1) + [was_truncated]


def test_reasoning_excuses_a_lower_count_only_after_a_new_question():
    def second_was_cut(role, **fields):
        detector, first = TruncationDetector(), [{"role": "user", "content": CODE * 2}]
        detector.was_truncated(encode_body({"messages": first}), Usage(input={"value": 7000}, output={"value": 4000}))
        second = {"messages": [*first, {"role": role, "content": CODE * 2}], **fields}
        return detector.was_truncated(encode_body(second), Usage(input={"value": 8192}))

    assert (second_was_cut("tool"), second_was_cut("user")) == (True, False)
    assert not second_was_cut("tool", tool_choice="none")


def strict_about_tools(request):
    """A server script that rejects the tool schemas that OpenAI and Anthropic reject, and one valid tool as well."""
    tools = [tool.get("function", tool) for tool in request.body["tools"]]
    assert len(tools) <= (512 if request.api == "anthropic_messages" else 128)
    assert not any("oneOf" in (tool.get("parameters") or tool["input_schema"]) for tool in tools)
    if "desk__exotic" in request.tool_names:
        index = request.tool_names.index("desk__exotic")
        return refusal(f"tools.{index}.custom.input_schema: JSON schema is invalid.")
    return in_order(Say(calls=[("desk__either", {"ids": "[1, 2]"})]))(request)


@pytest.mark.parametrize(("api", "offered"), [("chat_completions", 128), ("anthropic_messages", 512)])
def test_no_tool_of_an_mcp_server_breaks_every_call_and_the_user_is_told(agents, model, desk, api, offered):
    either = {"type": "object", "oneOf": [{"properties": {"ids": {"type": "array"}}}, {"required": ["name"]}]}
    desk.schemas = {"either": either, "exotic": {"type": "object"}} | {
        f"z{n:03}": {"type": "object"} for n in range(600)
    }
    model.answer = strict_about_tools

    launched = agents.launch(**on(api))

    assert (agents.idle(launched).last_answer, desk.arguments) == ("Done.", [{"ids": [1, 2]}])
    too_many, refused = of_kind(agents.events(launched), "tools_left_out")
    assert (len(model.requests[-1].tool_names), len(too_many.names)) == (offered, 606 - offered)
    assert (refused.names, "JSON schema is invalid" in refused.message) == (["desk__exotic"], True)
