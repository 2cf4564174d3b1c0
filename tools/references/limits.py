"""Generates the reference page of limits, by filling `limits.md` with the constants that the code enforces."""

import ast
import inspect
import pkgutil
import re
from datetime import timedelta
from pathlib import Path

from tools.references import import_modules
from tools.references.markdown import Blocks, number, size

_TEMPLATE = Path(__file__).with_name("limits.md")
# Such as `{size chassis.paging:MAX_PAGE_BYTES}`. The module's name goes without `wakeline_`.
_PLACE = re.compile(r"\{(size|count|time) ([\w.]+:[\w.]+)\}")


def page() -> Blocks:
    template = _TEMPLATE.read_text(encoding="utf-8")
    named = {name for _, name in _PLACE.findall(template)}
    if missing := sorted(_public_maxima() - named):
        raise SystemExit(f"State these limits in tools/references/limits.md: {', '.join(missing)}.")
    yield _PLACE.sub(lambda place: _spelt(place[1], place[2]), template).strip()


def _public_maxima() -> set[str]:
    return {
        f"{module.__name__.removeprefix('wakeline_')}:{name.id}"
        for module in import_modules.modules()
        for statement in ast.parse(Path(inspect.getfile(module)).read_bytes()).body
        if isinstance(statement, ast.Assign)
        for name in ast.walk(statement.targets[0])
        if isinstance(name, ast.Name) and name.id.startswith("MAX_")
    }


def _spelt(kind: str, name: str) -> str:
    try:
        value = pkgutil.resolve_name(name if name.startswith("wakeline.") else f"wakeline_{name}")
    except (ImportError, AttributeError):
        raise SystemExit(f"tools/references/limits.md names {name}, which is gone.") from None
    if kind != "time":
        return size(value) if kind == "size" else number(value)
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    units = (("day", 86_400), ("hour", 3600), ("minute", 60))
    unit, scale = next((each for each in units if seconds > each[1] and seconds % each[1] == 0), ("second", 1))
    return f"{number(seconds / scale)} {unit}{'s' * (seconds != scale)}"
