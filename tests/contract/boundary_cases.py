"""Builds boundary cases: for each declared field rule, one message exactly at the limit and one just past it."""

import copy
from dataclasses import dataclass

from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import Message

from tests.contract.proto_declarations import is_map, is_time, item, paths, rules
from tests.contract.valid_messages import LAST_SECOND, RANGES, as_type, holder, new, plain, replaced
from wakeline.type.v1 import options_pb2

# For each format: the longest valid value, some invalid values, and a phrase from the error.
_FORMATS = {
    options_pb2.FORMAT_ID: ("é" * 128, ["é" * 128 + "a", "a\0"], "256 bytes"),
    options_pb2.FORMAT_NAME: ("a" * 128, ["a" * 129, "a b", "a//b"], "128 letters"),
    options_pb2.FORMAT_COMMIT: ("a" * 64, ["a" * 65, "A" * 40], "commit id"),
    options_pb2.FORMAT_DECIMAL: (f"{'9' * 12}.{'9' * 12}", ["9" * 13, f"0.{'9' * 13}", "-1"], "decimal"),
}


@dataclass(frozen=True)
class Bound:
    # The field's path, as `BadRequest` names it.
    field: str
    # A phrase that the error for this field must contain.
    phrase: str
    at: list[Message]
    past: list[Message]


def bounds(message):
    for path in paths(message.DESCRIPTOR):
        field = path[-1]
        declared = [_RULES[rule.name](message, path, value) for rule, value in rules(field).ListFields()]
        for phrase, at, past, of_each in (*declared, *_implied(field)):
            name = ".".join([*(each.name + _index(each) for each in path[:-1]), field.name + _index(field) * of_each])
            at, past = ([replaced(message, path, values) for values in cases] for cases in (at, past))
            # A bound that lies beyond an enclosing message's size can be neither reached nor passed.
            yield Bound(name, phrase, *([each for each in cases if _fits(each, path)] for cases in (at, past)))


def _index(field):
    return "[k0]" if is_map(field) else "[0]" if field.is_repeated else ""


def _fits(message, path):
    sized = (depth for depth, field in enumerate(path[:-1]) if rules(field).max_bytes)
    return all(holder(message, path[: depth + 2]).ByteSize() <= rules(path[depth]).max_bytes for depth in sized)


def _of_each(phrase, at, past):
    return phrase, [[value] for value in at], [[value] for value in past], True


def _implied(field):
    kind = item(field)
    if kind.enum_type:
        last = max(kind.enum_type.values_by_number)
        yield _of_each("unknown value", [last], [last + 1])
    if is_time(kind):
        time_type = type(new(kind.message_type))
        past = [time_type(seconds=LAST_SECOND + 1), time_type(seconds=-1), time_type(nanos=10**9)]
        yield _of_each("9999", [time_type(seconds=LAST_SECOND, nanos=10**9 - 1)], past)
    if kind.cpp_type in RANGES:
        # Where no rule sets a bound, the type does.
        ends = zip(("min", "max"), RANGES[kind.cpp_type], strict=True)
        yield _of_each("must be at", [end for name, end in ends if not rules(field).HasField(name)], [])


def _required(message, path, _):
    return "is required", [], [[]], False


def _format(message, path, form):
    longest, refused, phrase = _FORMATS[form]
    return _of_each(phrase, [longest], refused)


def _max_chars(message, path, limit):
    return _of_each(f"limit is {limit:,}", ["🙂" * limit], ["a" * (limit + 1)])


def _max_bytes(message, path, limit):
    def sized(size):
        if item(path[-1]).message_type:
            return _padded(_first(message, path), size)
        return as_type(item(path[-1]), "é" * (size // 2) + "a" * (size % 2))

    return _of_each(f"limit is {limit:,}", [sized(limit)], [sized(limit + 1)])


def _max_items(message, path, limit):
    items = [_another(message, path, index) for index in range(limit + 1)]
    return f"limit is {limit:,}", [items[:-1]], [items], False


def _min(message, path, limit):
    # Zero cannot be told from a field that is left out.
    return _of_each(f"at least {limit:,}", [limit], [limit - 1 or -1])


def _max(message, path, limit):
    return _of_each(f"at most {limit:,}", [limit], [limit + 1])


# A new kind of rule fails the suite until it is here.
_RULES = {
    "required": _required,
    "format": _format,
    "max_chars": _max_chars,
    "max_bytes": _max_bytes,
    "max_items": _max_items,
    "min": _min,
    "max": _max,
}


def _first(message, path):
    return holder(copy.deepcopy(message), (*path, None))


def _another(message, path, index):
    """Returns an item for a repeated field. The first is the sample's own, which the service most likely accepts."""
    field = path[-1]
    return _first(message, path) if item(field).message_type and not index else plain(field)


def _padded(message, size):
    """Pads the first text field that can hold it, within its rules, until the message has exactly this size."""
    path, piece = next(_texts_with_room(message.DESCRIPTOR, size))
    length = size - message.ByteSize()
    for _ in range(20):
        pieces = ["a" * min(piece, length - start) for start in range(0, length, piece)]
        padded = replaced(message, path, [as_type(path[-1], each) for each in pieces])
        if padded.ByteSize() == size:
            return padded
        length += size - padded.ByteSize()
    raise AssertionError(f"No {message.DESCRIPTOR.name} has exactly {size} bytes")


def _texts_with_room(descriptor, size):
    for path in paths(descriptor):
        field, rule = path[-1], rules(path[-1])
        piece = rule.max_chars or rule.max_bytes or size
        count = (rule.max_items or size) if field.is_repeated else 1
        if field.cpp_type == Field.CPPTYPE_STRING and not rule.format and piece * count >= size:
            yield path, piece
