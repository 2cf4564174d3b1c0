"""Reusing the last request's JSON never changes the next one's."""

import json
import random

import pytest

from wakeline_runtime.models.incremental_json import IncrementalJson

VALUES = ["plain", '"]}', "],", "\ud800", "Zoë\n数据", 1e-07, None, True, [], {}, [{"role": "user"}], {"a": [1]}]


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


@pytest.mark.parametrize("seed", range(5))
def test_a_changing_conversation_is_decoded_and_encoded_as_if_from_scratch(seed):
    draw, incremental, context = random.Random(seed), IncrementalJson(), {"system": ["Be brief."], "messages": []}
    for _ in range(300):
        messages, value = context["messages"], draw.choice(VALUES)
        match draw.randrange(10):
            case 0:
                messages[-1:] = [value]
            case 1:
                del messages[draw.randint(0, len(messages)) :]
            case 2:
                context = {"system": value, "messages": messages}
            case 3:
                context = {**context, "messages": [*messages, value], "later": draw.choice(VALUES)}
            case _:
                messages += [{"content": value}] * draw.randrange(3)

        decoded = incremental.decode(compact(context))
        assert compact(decoded) == compact(context)
        body = {"model": "m", **decoded, "tools": [{"name": value}]}
        assert incremental.encode(body) == compact(body).encode(errors="backslashreplace")


def test_only_new_messages_are_parsed():
    incremental = IncrementalJson()
    (first,) = incremental.decode('{"messages":[{"n":1}]}')["messages"]

    again, second = incremental.decode('{"messages":[{"n":1},{"n":2}]}')["messages"]

    assert (again is first, second) == (True, {"n": 2})
