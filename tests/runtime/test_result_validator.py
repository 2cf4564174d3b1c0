"""The processes that validate results are cheap, bounded together, and replaceable."""

import asyncio
import json

import psutil
import pytest

from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.results import validation_process
from wakeline_runtime.results.validator import MAX_CHECKS, ResultValidator

INTEGER = '{"type": "integer"}'


@pytest.fixture
def validator():
    validator = ResultValidator()
    yield validator
    validator.close()
    assert not processes()


def processes():
    children = (each for each in psutil.Process().children() if each.status() != psutil.STATUS_ZOMBIE)
    return [each for each in children if validation_process.__file__ in each.cmdline()]


async def test_python_starts_once_for_many_checks(validator):
    await validator.problems("t", INTEGER, "1")
    (first,) = processes()
    for answer, count in (("2", 0), ('"a\\t\\n"', 1), ("Words.\n\tMore.", 1)):
        assert len(await validator.problems("t", INTEGER, answer)) == count
    assert processes() == [first]


async def test_concurrent_checks_each_get_their_own_problems(validator):
    found = await asyncio.gather(*(validator.problems(f"t{n % 5}", INTEGER, f'"{n}"') for n in range(40)))
    assert found == [[f'At $: "{n}" is not of type "integer".'] for n in range(40)]
    assert len(processes()) <= MAX_CHECKS


async def test_a_process_that_is_killed_is_replaced_and_fails_no_turn(validator):
    await validator.problems("t", INTEGER, "1")
    (first,) = processes()
    first.kill()
    assert await validator.problems("t", INTEGER, "1") == []


async def test_a_schema_that_fills_memory_is_stopped_well_within_a_replicas_limit(validator, capfd):
    assert MAX_CHECKS * validation_process.MEMORY_BYTES <= 2**30
    levels = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    schema = json.dumps({"$ref": "#/$defs/d0", "$defs": {**levels, "d60": {"type": "string"}}})
    with pytest.raises(TurnFailed, match="Simplify"):
        await validator.problems("t", schema, json.dumps({"a": "x" * 100_000}))
    assert capfd.readouterr().err == ""

    rows = json.dumps([{"id": n, "name": "abc"} for n in range(140_000)])
    assert await validator.problems("t", '{"items": {"required": ["id"]}}', rows) == []
