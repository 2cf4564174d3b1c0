"""Reads and writes a reviewer's policy as the TOML or JSON file of `policy show` and `policy set`."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import wakeline
from wakeline.publisher.v1.connection_pb2 import Repository, Reviewer
from wakeline.publisher.v1.policy_pb2 import Policy, PolicyOverride
from wakeline_cli.errors import CliError
from wakeline_cli.github.repositories import is_id, resolve_id
from wakeline_cli.text_files import BadFile, read_text
from wakeline_wording.policy_dict import DEFAULTS, InvalidValue, policy_from_dict, policy_to_dict, require_table

OVERRIDES = "repositories"

_STORED_FIELD = re.compile(r"settings\.reviewers(?:\[\d+\])?\.(?:overrides\[(\d+)\]\.)?policy\.")


@dataclass(frozen=True)
class PolicyFile:
    path: Path
    policy: Policy
    overrides: Mapping[str, PolicyOverride]
    """Overrides keyed by repository name or id, as in the file. Their `repository_id` is not set yet."""

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            words = require_table(_parse(path), "")
            overrides = {}
            for name, fields in require_table(words.pop(OVERRIDES, {}), OVERRIDES).items():
                policy = policy_from_dict(fields, _prefix(name))
                if fields:
                    overrides[name] = PolicyOverride(policy=policy, fields=[key for key in DEFAULTS if key in fields])
            return cls(path, policy_from_dict(words), overrides)
        except InvalidValue as error:
            raise BadFile(path, str(error)) from None

    @property
    def needs_names(self) -> bool:
        return not all(map(is_id, self.overrides))

    def apply(self, reviewer: Reviewer, repositories: Sequence[Repository]) -> None:
        # An empty policy is not sent where there was none, which would count as a change.
        if reviewer.policy != self.policy:
            reviewer.policy.CopyFrom(self.policy)
        del reviewer.overrides[:]
        for name, override in self.overrides.items():
            try:
                repository_id = resolve_id(name, repositories)
            except CliError as error:
                raise BadFile(self.path, error.message) from None
            if any(each.repository_id == repository_id for each in reviewer.overrides):
                raise BadFile(self.path, f"Two tables under {OVERRIDES} are for {name}.")
            reviewer.overrides.add(repository_id=repository_id).MergeFrom(override)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Rewrites the service's validation errors to name the file's keys instead of the request's fields."""
        try:
            yield
        except wakeline.InvalidArgument as error:
            if not _STORED_FIELD.search(error.message):
                raise
            names = list(self.overrides)
            problem = _STORED_FIELD.sub(lambda field: _prefix(names[int(field[1])]) if field[1] else "", error.message)
            raise BadFile(self.path, problem) from None


def document_of(reviewer: Reviewer, repositories: Sequence[Repository]) -> dict[str, Any]:
    names = {repository.repository_id: repository.repository for repository in repositories}
    overrides = {
        names.get(each.repository_id, str(each.repository_id)): policy_to_dict(each.policy, each.fields)
        for each in reviewer.overrides
    }
    return policy_to_dict(reviewer.policy) | ({OVERRIDES: overrides} if overrides else {})


def toml_of(document: Mapping[str, Any]) -> str:
    """Renders a policy as TOML. An unset key appears as a comment with its default value."""
    lines = [_pair(key, document[key]) if key in document else f"# {_pair(key, DEFAULTS[key])}" for key in DEFAULTS]
    for name, fields in document.get(OVERRIDES, {}).items():
        lines += ["", f"[{OVERRIDES}.{_quoted(name)}]", *(_pair(key, value) for key, value in fields.items())]
    return "\n".join(lines) + "\n"


def _parse(path: Path) -> object:
    text = read_text(path)
    if not text.strip():
        raise BadFile(path, "The file is empty. To go back to every default, give one that holds {}.")
    try:
        if text.lstrip().startswith("{") or path.suffix.lower() == ".json":
            document = json.loads(text, object_pairs_hook=_without_repeats)
        else:
            document = tomllib.loads(text)
        json.dumps(document, ensure_ascii=False, default=str).encode()
    except json.JSONDecodeError as error:
        raise BadFile(path, f"Not JSON: {error.msg}.", line=error.lineno) from None
    except UnicodeEncodeError:
        raise BadFile(path, "A \\u escape gives half of a character.") from None
    except ValueError as error:
        raise BadFile(path, f"Cannot be read: {error}.") from None
    except RecursionError:
        raise BadFile(path, "The values are nested too deeply.") from None
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InvalidValue(key, "is given twice.")
        found[key] = value
    return found


def _prefix(repository: str) -> str:
    return f'{OVERRIDES}."{repository}".'


def _pair(key: str, value: object) -> str:
    return f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else _quoted(key)} = {_value(value)}"


def _value(value: object) -> str:
    match value:
        case dict():
            return f"{{ {', '.join(_pair(key, each) for key, each in value.items())} }}" if value else "{}"
        case list():
            return f"[{', '.join(map(_value, value))}]"
        case str() if "\n" in value:
            return '"""\n' + "\n".join(map(_escaped, value.split("\n"))) + '"""'
        case str():
            return _quoted(value)
    return json.dumps(value)


def _quoted(text: str) -> str:
    return f'"{_escaped(text)}"'


def _escaped(text: str) -> str:
    """Escapes a TOML string, including control characters, so that the file is safe to print."""
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)
