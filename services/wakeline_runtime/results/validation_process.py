"""A program that checks JSON Schemas, and results against them, under limits on CPU time and memory.

A few lines of schema can take exponential time, through a pattern or through references that fan out. A thread cannot
be stopped, so each check is a process, which this small program forks because starting Python costs far more than most
checks. For each line `[schema, result]` that it reads, it writes a line: a list of problems, a tab and an exit code.
"""

import itertools
import json
import os
import resource
import signal
import sys
from collections.abc import Iterable
from typing import Any

CPU_SECONDS = 2
MEMORY_BYTES = 256 * 2**20
# This only bounds the wait on a machine that gives a check no CPU time.
WAIT_SECONDS = 60
_MAX_PROBLEMS = 10
_MAX_PROBLEM_CHARS = 300


def problems_of(schema_text: str, result_text: str | None) -> list[str]:
    """Returns what is wrong with the result or, if there is none, with the schema."""
    # The service imports this module for its limits, and does not need the validator.
    import jsonschema_rs

    try:
        schema = _parse(schema_text)
    except (ValueError, RecursionError) as error:
        return [_shortened(f"is not JSON: {error}")]
    if not isinstance(schema, dict):
        return ["must be a JSON object"]
    try:
        validator = jsonschema_rs.validator_for(schema, offline=True, validate_formats=True)
    except jsonschema_rs.ValidationError as error:
        if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Referencing):
            return [_shortened(f"may refer only to its own parts, and nothing is fetched: {error.message}")]
        return [_shortened(f"is not a valid JSON Schema at {_path(error.instance_path)}: {error.message}")]
    except ValueError as error:
        return [_shortened(f"is not a valid JSON Schema: {error}")]
    if result_text is None:
        return []
    try:
        errors = itertools.islice(validator.iter_errors(_parse(result_text)), _MAX_PROBLEMS)
        return [_shortened(f"At {_path(error.instance_path)}: {error.message}.") for error in errors]
    except (ValueError, RecursionError) as error:
        return [_shortened(f"It is not one valid JSON value: {error}.")]


def _parse(text: str) -> Any:
    """Parses JSON, and refuses what parsers disagree about, so that a caller reads the value that was validated."""
    value = json.loads(text, object_pairs_hook=_without_duplicates)
    # This raises for NaN, an infinity or half of a surrogate pair.
    json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    return value


def _without_duplicates(members: list[tuple[str, Any]]) -> dict[str, Any]:
    unique = dict(members)
    if len(unique) < len(members):
        raise ValueError("an object has the same key twice")
    return unique


def _path(parts: Iterable[str | int]) -> str:
    return "$" + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)


def _shortened(problem: str) -> str:
    """Cuts the middle, where a message quotes the value, and keeps the place and the rule that was broken."""
    half = _MAX_PROBLEM_CHARS // 2
    return problem if len(problem) <= _MAX_PROBLEM_CHARS else f"{problem[:half]}…{problem[-half:]}"


def _check(line: bytes) -> None:
    # A crash's report may quote the result, and must not reach the service's log.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    signal.alarm(WAIT_SECONDS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    # macOS refuses a limit on memory.
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    json.dump(problems_of(*json.loads(line)), sys.stdout)
    sys.stdout.flush()


def main() -> None:
    # This loads the validator and the default draft's own schema, once for all forks.
    problems_of("{}", None)
    for line in sys.stdin.buffer:
        if not (child := os.fork()):
            try:
                _check(line)
                os._exit(0)
            finally:
                os._exit(1)
        sys.stdout.write(f"\t{os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
