"""Generates the API reference: an index of the gRPC services, and a page for each proto package."""

import itertools
from typing import Any

from google.protobuf.descriptor_pb2 import MethodOptions

from tools.references.markdown import Blocks, table
from tools.references.proto_descriptors import Protos, is_event, link, page_of
from wakeline.type.v1 import options_pb2

_INTRODUCTION = """\
Every call carries `authorization: Bearer TOKEN` in its metadata, from a [trusted issuer](../configuration.md#issuers).
Each method names the [roles](api/type.md#role) that may call it, and every method is safe to retry. A field that
breaks its rules is `INVALID_ARGUMENT`. See also the [errors](errors.md), the [events](events.md) and the
[limits](limits.md) that are not a field's.

Any stream ends as `UNAUTHENTICATED` when its token expires. One that *follows* waits for what has yet to happen, and
also ends as `UNAVAILABLE` now and then. Resume it from where it was."""

_OTHER_LANGUAGES = """\
The files in [`protos/`](../../protos) import only protobuf's own, so any compiler builds them offline. For Go, generate
them with `--go_opt=module=wakeline.invalid` into a module of that name, and point a `replace` directive at it. Nobody
can register that name, so Go never fetches it."""


def pages(protos: Protos) -> dict[str, Blocks]:
    packages = {package: list(files) for package, files in itertools.groupby(protos.files, lambda file: file.package)}
    return {
        "api.md": _index(protos),
        **{f"api/{package.split('.')[1]}.md": _package(protos, package, files) for package, files in packages.items()},
    }


def _index(protos: Protos) -> Blocks:
    yield from ("# API", _INTRODUCTION)
    rows = [
        (link(f"`{service.full_name}`", page_of(service), service.name, ""), _summary(protos, service))
        for file in protos.files
        for service in file.services_by_name.values()
    ]
    yield table(("Service", "Does"), rows)
    yield "They share the types of [`wakeline.type.v1`](api/type.md)."
    yield from ("## Other languages", _OTHER_LANGUAGES)


def _package(protos: Protos, package: str, files: list[Any]) -> Blocks:
    services = [service for file in files for service in file.services_by_name.values()]
    shared = {field.message_type for file in files for each in _messages(file) for field in each.fields}
    # A request or a response stands with its method, unless another message also holds it.
    placed = {each for service in services for m in service.methods for each in (m.input_type, m.output_type)} - shared
    yield from (f"# `{package}`", "Part of the [API](../api.md).")
    for service in services:
        yield from (f"## {service.name}", protos.comment(service.full_name))
        rows = [(f"[{each.name}](#{each.name.lower()})", _summary(protos, each)) for each in service.methods]
        yield table(("Method", "Does"), rows)
        for method in service.methods:
            yield from _method(protos, method, placed)
    for file in files:
        messages = [each for each in _messages(file) if each not in placed and not is_event(each)]
        if messages or file.enum_types_by_name:
            yield from (f"## Types of `{file.name.rpartition('/')[2]}`", protos.comment(file.name))
        for message in messages:
            yield from (f"### {message.name}", protos.comment(message.full_name))
            yield protos.fields(message, page_of(message))
        for enum in file.enum_types_by_name.values():
            yield from (f"### {enum.name}", protos.comment(enum.full_name))
            values = [(f"`{each.name}`", protos.comment(f"{enum.full_name}.{each.name}")) for each in enum.values]
            yield table(("Value", "Meaning"), values)


def _method(protos: Protos, method: Any, placed: set[Any]) -> Blocks:
    options, page = method.GetOptions(), page_of(method.containing_service)
    roles = [options_pb2.Role.Name(role) for role in options.Extensions[options_pb2.access].roles]
    kind = "A read" if options.idempotency_level == MethodOptions.NO_SIDE_EFFECTS else "A write"
    if method.server_streaming:
        kind = "A stream that follows" if options.Extensions[options_pb2.follows] else "A stream"
    yield from (f"### {method.name}", protos.comment(method.full_name))
    yield f"*{kind}. Roles: {', '.join(role.removeprefix('ROLE_').lower() for role in roles)}.*"
    for title, message in (("Request", method.input_type), ("Response", method.output_type)):
        if message not in placed:
            yield f"**{title}:** {link(message.name, page_of(message), message.name, page)}"
        elif message.fields:
            yield f"**{title}.** {protos.comment(message.full_name)}".strip()
            yield protos.fields(message, page)
        else:
            yield f"**{title}:** no fields."


def _messages(file: Any) -> list[Any]:
    return list(file.message_types_by_name.values())


def _summary(protos: Protos, descriptor: Any) -> str:
    return " ".join(protos.comment(descriptor.full_name).split()).partition(". ")[0].removesuffix(".") + "."
