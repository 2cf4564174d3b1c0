"""Reads the protos' descriptors with their comments, which the generated stubs do not keep."""

from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool

from tools.references.markdown import size, table
from wakeline.type.v1 import options_pb2

_TYPES = descriptor_pb2.FieldDescriptorProto.Type
# The fields of each kind of descriptor that hold what can have a comment.
_CHILDREN = ("message_type", "nested_type", "enum_type", "service", "method", "field", "value", "extension")


class Protos:
    def __init__(self, descriptor_set: bytes) -> None:
        pool = descriptor_pool.DescriptorPool()
        self._comments: dict[str, str] = {}
        self.files: list[Any] = []
        for file in descriptor_pb2.FileDescriptorSet.FromString(descriptor_set).file:
            pool.Add(file)
            if file.package.startswith("wakeline."):
                self.files.append(pool.FindFileByName(file.name))
                comments = {tuple(at.path): at.leading_comments for at in file.source_code_info.location}
                self._comments[file.name] = comments.get((file.SYNTAX_FIELD_NUMBER,), "")
                self._comments |= {name: comments.get(path, "") for name, path in _named(file, file.package, ())}
        self.files.sort(key=lambda file: file.name)

    def comment(self, name: str) -> str:
        return "\n".join(line.strip() for line in self._comments[name].strip().splitlines())

    def fields(self, message: Any, page: str) -> str:
        """Returns a table of a message's fields, with links that are relative to the reference page `page`."""
        rows = [
            (f"`{field.name}`", _type(field, page), _rules(field, page), self.comment(field.full_name))
            for field in message.fields
        ]
        choices = [
            f"{self.comment(oneof.full_name)} At most one of {', '.join(f'`{each.name}`' for each in oneof.fields)}."
            for oneof in message.oneofs
            if len(oneof.fields) > 1
        ]
        return "\n\n".join(
            [table(("Field", "Type", "Rules", "Meaning"), rows) or "No fields.", *map(str.strip, choices)]
        )


def is_event(message: Any) -> bool:
    return bool(message.GetOptions().HasExtension(options_pb2.event))


def page_of(descriptor: Any) -> str:
    return f"api/{descriptor.file.package.split('.')[1]}.md"


def link(text: str, target: str, anchor: str, page: str) -> str:
    path = "" if target == page else target.removeprefix("api/") if page.startswith("api/") else target
    return f"[{text}]({path}#{anchor.lower()})"


def _named(parent: Any, name: str, path: tuple[int, ...]) -> Iterator[tuple[str, tuple[int, ...]]]:
    for field, children in parent.ListFields():
        if field.name in (*_CHILDREN, "oneof_decl"):
            for index, child in enumerate(children):
                yield (below := (f"{name}.{child.name}", (*path, field.number, index)))
                yield from _named(child, *below)


def _type(field: Any, page: str) -> str:
    if field.message_type and field.message_type.GetOptions().map_entry:
        return f"map of {_type(field.message_type.fields_by_name['value'], page)}"
    if not (named := field.message_type or field.enum_type):
        name = _TYPES.Name(field.type).removeprefix("TYPE_").lower()
    elif named.full_name.startswith("wakeline."):
        name = link(named.name, page_of(named), named.name, page)
    else:
        name = named.name
    is_optional = field.containing_oneof and len(field.containing_oneof.fields) == 1
    return f"list of {name}" if field.is_repeated else f"optional {name}" if is_optional else name


def _rules(field: Any, page: str) -> str:
    rules = field.GetOptions().Extensions[options_pb2.rules]
    form = options_pb2.Format.Name(rules.format).removeprefix("FORMAT_").lower()
    each = " each" if field.is_repeated else ""
    words = {
        "required": "required",
        "format": link(form, "api/type.md", "Format", page),
        "max_chars": f"≤ {rules.max_chars:,} characters{each}",
        "max_bytes": f"≤ {size(rules.max_bytes)}{each}",
        "max_items": f"≤ {rules.max_items:,} items",
        "min": f"≥ {rules.min:,}",
        "max": f"≤ {rules.max:,}",
    }
    return ", ".join(words[rule.name] for rule, _ in rules.ListFields())
