"""Builds minimal and random protobuf messages that satisfy their declared field rules."""

import copy
import itertools

from google.protobuf import message_factory
from google.protobuf.descriptor import FieldDescriptor as Field

from tests.contract.proto_declarations import is_map, is_time, item, rules
from tests.support.fuzzing import awkward_text
from wakeline.type.v1 import options_pb2

LAST_SECOND = 253_402_300_799
RANGES = {
    Field.CPPTYPE_INT32: (-(2**31), 2**31 - 1),
    Field.CPPTYPE_INT64: (-(2**63), 2**63 - 1),
    Field.CPPTYPE_UINT32: (0, 2**32 - 1),
    Field.CPPTYPE_UINT64: (0, 2**64 - 1),
}

_PLAIN_TEXT = {options_pb2.FORMAT_COMMIT: "a" * 40, options_pb2.FORMAT_DECIMAL: "1"}
_serial = itertools.count()


def new(descriptor):
    return message_factory.GetMessageClass(descriptor)()


def plain(field):
    """Returns a simple valid value for the field that is not its default. Text values are unique."""
    kind = item(field)
    if is_time(kind):
        return message_factory.GetMessageClass(kind.message_type)(seconds=1)
    if kind.message_type:
        message = new(kind.message_type)
        for each in kind.message_type.fields:
            if rules(each).required:
                put(message, each, [plain(each)])
        return message
    if kind.enum_type:
        return kind.enum_type.values[1].number
    if kind.cpp_type == Field.CPPTYPE_STRING:
        return as_type(kind, _PLAIN_TEXT.get(rules(field).format, f"v{next(_serial)}"))
    return True if kind.cpp_type == Field.CPPTYPE_BOOL else max(1, rules(field).min)


def as_type(field, text):
    return text.encode() if field.type == Field.TYPE_BYTES else text


def put(message, field, values):
    """Replaces what the field holds. A map's keys are `k0`, `k1` and so on."""
    message.ClearField(field.name)
    if is_map(field):
        getattr(message, field.name).update({f"k{index}": value for index, value in enumerate(values)})
    elif field.is_repeated:
        getattr(message, field.name).extend(values)
    elif values and field.message_type:
        getattr(message, field.name).CopyFrom(values[0])
        getattr(message, field.name).SetInParent()
    elif values:
        setattr(message, field.name, values[0])


def holder(message, path):
    """Returns the nested message with the path's last field, creating missing ones. Lists use their first item."""
    for field in path[:-1]:
        if not (len(getattr(message, field.name)) if field.is_repeated else message.HasField(field.name)):
            put(message, field, [plain(field)])
        message = getattr(message, field.name)[0] if field.is_repeated else getattr(message, field.name)
    return message


def replaced(message, path, values):
    changed = copy.deepcopy(message)
    put(holder(changed, path), path[-1], values)
    return changed


def mutated(random, message, paths):
    """Returns a copy with random values in a few fields. Most are valid, so that they get past validation."""
    for path in random.sample(paths, min(len(paths), random.randint(1, 4))):
        message = replaced(message, path, _random_values(random, path[-1]))
    return message


def random_message(random, descriptor, depth=0):
    message = new(descriptor)
    for field in descriptor.fields:
        if rules(field).required or random.random() < 0.5 / (depth + 1):
            put(message, field, _random_values(random, field, depth))
    return message


def _random_values(random, field, depth=0):
    count = random.randint(rules(field).required, 3) if field.is_repeated else 1
    values = [_random_value(random, field, depth) for _ in range(count)]
    return values + values[:1] if field.is_repeated and random.random() < 0.2 else values


def _random_value(random, field, depth):
    kind, rule = item(field), rules(field)
    if is_time(kind):
        seconds = random.choice([0, 1, 1_751_328_000, 2**31, LAST_SECOND])
        return message_factory.GetMessageClass(kind.message_type)(seconds=seconds, nanos=random.choice([0, 10**9 - 1]))
    if kind.message_type:
        return random_message(random, kind.message_type, depth + 1)
    if kind.enum_type:
        return random.choice(kind.enum_type.values).number
    if kind.cpp_type == Field.CPPTYPE_STRING:
        return as_type(kind, _random_text(random, rule.format))
    if kind.cpp_type == Field.CPPTYPE_BOOL:
        return random.random() < 0.5
    if kind.cpp_type not in RANGES:
        return random.choice([0.0, -1.5, 1e30, float("inf"), float("nan")])
    lowest, highest = RANGES[kind.cpp_type]
    lowest, highest = rule.min if rule.HasField("min") else lowest, rule.max if rule.HasField("max") else highest
    return min(highest, max(lowest, random.choice([lowest, -1, 0, 1, 2, 3, 1000, 2**31, highest - 1, highest])))


def _random_text(random, form):
    match form:
        case options_pb2.FORMAT_ID:
            return "".join(filter(str.isprintable, awkward_text(random)))[:60] or "."
        case options_pb2.FORMAT_NAME:
            return random.choice(["a", "..", "-", "0", "a/b", "@:+", "9999-12-31", "0000-00-00", "review", "gpt-4o"])
        case options_pb2.FORMAT_COMMIT:
            return random.randbytes(random.choice([20, 32])).hex()
        case options_pb2.FORMAT_DECIMAL:
            return random.choice(["0", "0.000000000001", "999999999999.999999999999", "007.50"])
    return awkward_text(random)
