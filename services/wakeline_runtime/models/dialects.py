"""Tables of the differences between model servers: limits, nonstandard fields and error message patterns.

Nothing here depends on a vendor's URL, because any model may be behind any gateway.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline_runtime.config.agents_schema import Api
from wakeline_runtime.models.call_types import Workaround
from wakeline_runtime.models.model_failure import Cause

# Limits

MAX_TOOLS: Mapping[Api, int] = {"chat_completions": 128, "responses": 128, "anthropic_messages": 512}
# Fallback context sizes by model name pattern, for models that `genai-prices` does not list (usually new ones).
CONTEXT_TOKENS_BY_FAMILY = ((r"claude-|gemini-", 1_000_000), (r"gpt-[5-9]", 400_000), (r"", 128_000))
# No library lists output limits. These are OpenAI's and Anthropic's, by the smallest context that has each.
OUTPUT_TOKENS_BY_CONTEXT = ((400_000, 128_000), (200_000, 64_000))
# On these APIs, changing `tool_choice` between requests invalidates the prompt cache for the whole conversation.
TOOL_CHOICE_VOIDS_CACHE: frozenset[Api] = frozenset({"anthropic_messages"})

# Replies

# The tags in which some models begin their text with their reasoning.
THINKING_TAGS = ("think", "thinking", "thought", "reasoning")
# Chat Completions has no standard field for reasoning. A server that fills several sends the same text in each.
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
# A message's fields that its server expects back: Gemini's, OpenRouter's, LiteLLM's and Copilot's.
RETURNED_FIELDS = ("extra_content", "reasoning_details", "thinking_blocks", "reasoning_items", "reasoning_opaque")
# The keys whose values are streamed in deltas, within list items of `RETURNED_FIELDS`.
STREAMED_KEYS = ("text", "summary", "thinking")
# Values of Chat Completions' `finish_reason`, in lower case and up to any colon. Any other means a whole reply.
CUT_OFF_REASONS = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
REFUSAL_REASONS = (
    "content_filter",
    "refusal",
    "safety",
    "sensitive",
    "prohibited_content",
    "recitation",
    "blocklist",
    "spii",
)
ERROR_REASONS = ("error", "abort", "network_error", "insufficient_system_resource")
# Gemini accepts this in place of the signature of a call that it did not make.
PLACEHOLDER_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}

# Errors. Each pattern is searched for in the whole error, in lower case.

# Infers an HTTP status for an error inside a 200 response. The first matching pattern applies.
STATUS_BY_WORDS = tuple(
    (status, re.compile(pattern))
    for status, pattern in (
        (429, r"rate.?limit|resource_exhausted|too.?many.?requests"),
        (529, r"overloaded|insufficient_system_resource"),
        (401, r"authentication.?error|permission.?(error|denied)|invalid_api_key|unauthenticated|unauthorized"),
        (404, r"not.?found"),
        (
            400,
            r"invalid_|invalid.?(request|argument)|validation.?e|bad.?request|unsupported|_policy|content_filter|_mismatch",
        ),
    )
)


class KnownError(NamedTuple):
    # The HTTP statuses that this rule matches. Gateways may report the same error under different statuses.
    statuses: range | tuple[int, ...]
    # A regex. If it has groups, the matching group becomes the failure's `detail`.
    pattern: str
    hint: str
    cause: Cause | None = None
    kind: observed.FailureKind.ValueType = observed.FAILURE_KIND_REJECTED


_ANY = range(300, 600)
_REFUSED = (400, 404, 422, 500)
_UNKNOWN = r"(?:unsupported|unknown|unrecognized|unexpected|not (?:supported|permitted|allowed)|extra_forbidden)"
_TOO_LARGE = "The conversation is longer than the model's context. Set context_tokens to what the server takes."
_NO_QUOTA = "The account has no quota left. Add credit, or raise its spend limit."


def _refuses(field: str) -> str:
    return rf"{_UNKNOWN}.{{0,100}}{field}|{field}.{{0,100}}{_UNKNOWN}"


# The first matching rule applies.
KNOWN_ERRORS = (
    KnownError((402,), "", _NO_QUOTA),
    KnownError(
        _ANY,
        r"insufficient.?(?:quota|balance)|billing_(?:error|hard_limit)|credit balance is too low|spend(?:ing)?.limit"
        r"|specified (?:workspace )?api usage limits|budget.?(?:has been )?exceeded|exceeded_current_quota",
        _NO_QUOTA,
    ),
    KnownError(
        (413, 429),
        r"request too large",
        "One request is over the account's limit of tokens for a minute. Raise that limit, or lower context_tokens.",
        Cause.REQUEST_TOO_LARGE,
    ),
    KnownError((429,), r"per.?day|limit: 0\b", "The account has no quota left for this model today."),
    KnownError((429,), "", "Lower concurrent_calls, or raise that limit.", kind=observed.FAILURE_KIND_RATE_LIMITED),
    KnownError((503, 529), "", "Try again later.", Cause.OVERLOADED, observed.FAILURE_KIND_PROVIDER_ERROR),
    KnownError(
        range(500, 600), "overloaded", "Try again later.", Cause.OVERLOADED, observed.FAILURE_KIND_PROVIDER_ERROR
    ),
    KnownError(
        _ANY,
        r"anthropic-workspace-id",
        "Set ANTHROPIC_WORKSPACE_ID for --model, or add anthropic-workspace-id to the provider's headers.",
    ),
    KnownError(
        (401, 403), "", "Check the key, and that it may use this model.", kind=observed.FAILURE_KIND_UNAUTHORIZED
    ),
    KnownError(
        (400,),
        r"api.?key.(?:not valid|invalid)|incorrect api key|pass a valid api key",
        "Check the key.",
        kind=observed.FAILURE_KIND_UNAUTHORIZED,
    ),
    KnownError(
        _REFUSED,
        r"max_tokens: \d+ > (\d+), which is the maximum|supports at most (\d+) completion tokens"
        r"|valid range of max_tokens is \[1, (\d+)\]|exceeds the model limit of (\d+)",
        "Lower max_output_tokens.",
        Cause.OUTPUT_LIMIT_TOO_HIGH,
    ),
    KnownError((413,), "", _TOO_LARGE, Cause.REQUEST_TOO_LARGE),
    KnownError(
        _REFUSED,
        r"context[ _](?:length|window|size|limit)|(?:prompt|input) is too long|maximum (?:model|prompt) length"
        r"|exceeds the maximum number of tokens|request_too_large|input tokens exceed|exceeded model token limit"
        r"|`max_new_tokens` must be|reduce the length of the messages|prompt token count of|range of input length",
        _TOO_LARGE,
        Cause.REQUEST_TOO_LARGE,
    ),
    KnownError(
        _REFUSED,
        r"use /v1/responses|only supported in v1/responses|chatcompletion operation does not work|not a chat model"
        r"|not accessible via the /chat/completions",
        "This model needs the Responses API. Give api=responses, on a server that has it.",
        Cause.NEEDS_RESPONSES_API,
    ),
    KnownError(
        _REFUSED,
        r"invalid_encrypted_content|invalid `(?:signature|data)` in `(?:redacted_)?thinking`"
        r"|(?:corrupted|invalid) thought.signature|thought.signature is not valid"
        # A gateway that translates from Chat Completions cannot give the item after the reasoning its id.
        r"|provided without its required (?:following|'?reasoning'?) item",
        "It refuses the model's earlier reasoning.",
        Cause.REASONING_REFUSED,
    ),
    KnownError(
        _REFUSED,
        r"encrypted content is not supported|" + _refuses(r"reasoning\.encrypted_content"),
        "",
        Cause.ENCRYPTED_REASONING_REFUSED,
    ),
    KnownError(_REFUSED, r"reasoning summaries|reasoning\.summary", "", Cause.REASONING_SUMMARY_REFUSED),
    KnownError(_REFUSED, r"missing a thought.signature", "", Cause.THOUGHT_SIGNATURE_MISSING),
    KnownError(
        _REFUSED,
        r"missing `?reasoning_content|reasoning_content.{0,40}(?:is missing|must be passed back)",
        "",
        Cause.REASONING_CONTENT_MISSING,
    ),
    KnownError(_REFUSED, _refuses("stream_options"), "", Cause.STREAM_OPTIONS_REFUSED),
    KnownError(_REFUSED, r"use .?max_completion_tokens|" + _refuses(r"\bmax_tokens"), "", Cause.MAX_TOKENS_REFUSED),
    KnownError(_REFUSED, r"unexpected role 'user' after role 'tool'", "", Cause.USER_AFTER_TOOL_REFUSED),
    # Groq refuses the model's own malformed call, and the next attempt may be well formed.
    KnownError(_REFUSED, "tool_use_failed", "Try another model.", kind=observed.FAILURE_KIND_PROVIDER_ERROR),
    KnownError(_REFUSED, _refuses(r"reasoning.effort"), "Remove efforts from the profile."),
    KnownError(
        _REFUSED,
        _refuses(r"(?:reasoning_content|reasoning_details|thinking_blocks|extra_content|assistant\.reasoning)"),
        "It refuses the model's earlier reasoning.",
        Cause.REASONING_REFUSED,
    ),
    KnownError(
        _REFUSED,
        r"invalid schema for function '([\w-]+)'|function_declarations\[(\d+)\]|tools[.\[](\d+)\]?\.(?!function_d)",
        "It refuses the definition of one of the tools.",
        Cause.TOOL_REFUSED,
    ),
    KnownError(
        _REFUSED,
        r"(?:does not|endpoints found that) support tool|enable-auto-tool-choice|requires --jinja",
        "Choose a model that can call tools, and start its server with tool calls turned on.",
    ),
    KnownError(
        (400, 404),
        r"model_not_found|deploymentnotfound|not_found_error.*model|model.{0,150}(?:not.found|not exist)"
        r"|(?:invalid|not a valid|unknown) model",
        "It has no model of that name.",
    ),
    KnownError((404, 405, 501), "", "It has no such endpoint. Check the base URL and the API.", Cause.NO_SUCH_ENDPOINT),
    KnownError(range(300, 400), "", "It redirects. Give its final address as the base URL."),
    KnownError((408, 409, *range(500, 600)), "", "", kind=observed.FAILURE_KIND_PROVIDER_ERROR),
)

# The request workaround to try after each kind of rejection.
WORKAROUNDS = {
    Cause.ENCRYPTED_REASONING_REFUSED: Workaround.NO_ENCRYPTED_REASONING,
    Cause.REASONING_SUMMARY_REFUSED: Workaround.NO_REASONING_SUMMARY,
    Cause.STREAM_OPTIONS_REFUSED: Workaround.NO_STREAM_OPTIONS,
    Cause.USER_AFTER_TOOL_REFUSED: Workaround.ASSISTANT_AFTER_TOOL,
    Cause.THOUGHT_SIGNATURE_MISSING: Workaround.PLACEHOLDER_SIGNATURES,
    Cause.REASONING_CONTENT_MISSING: Workaround.EMPTY_REASONING_CONTENT,
}
