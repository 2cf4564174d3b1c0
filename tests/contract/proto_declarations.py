"""Lists the services, events and fields that the protos declare, so that new ones are tested automatically."""

import importlib
from pathlib import Path

from wakeline.type.v1 import options_pb2

PROTOS = Path(__file__).parents[2] / "protos"


def module_name(proto_path):
    return proto_path.removesuffix(".proto").replace("/", ".") + "_pb2"


def files():
    paths = sorted(path.relative_to(PROTOS).as_posix() for path in PROTOS.rglob("*.proto"))
    return [importlib.import_module(module_name(path)).DESCRIPTOR for path in paths]


def services():
    return [service for file in files() for service in file.services_by_name.values()]


def events():
    messages = (message for file in files() for message in file.message_types_by_name.values())
    return [message for message in messages if message.GetOptions().HasExtension(options_pb2.event)]


def consumers(event):
    return list(event.GetOptions().Extensions[options_pb2.event].consumers)


def rules(field):
    return field.GetOptions().Extensions[options_pb2.rules]


def is_map(field):
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def item(field):
    """Returns the descriptor of one of the field's values: a map's value field, or else the field itself."""
    return field.message_type.fields_by_name["value"] if is_map(field) else field


def is_time(field):
    return bool(field.message_type) and field.message_type.name in ("Timestamp", "Duration")


def paths(descriptor, above=()):
    """Yields the path to every field in a message, including nested ones, as a tuple of field descriptors."""
    for field in descriptor.fields:
        yield (*above, field)
        if field.message_type and not (is_map(field) or is_time(field) or field in above):
            yield from paths(field.message_type, (*above, field))
