"""The wheel holds all that the demo needs."""

import subprocess
import sys
import zipfile
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import grimp
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_every_tracked_source_file_and_nothing_else(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    sources = [
        path.relative_to(top) for top in (ROOT / "libs", ROOT / "services") for path in top.rglob("*") if path.is_file()
    ]
    assert shipped == {path.as_posix() for path in sources if not {"__pycache__", "pyproject.toml"} & {*path.parts}}


def test_every_import_comes_with_an_install_without_extras():
    needed, pending = set(), [Requirement("wakeline")]
    while pending:
        requirement = pending.pop()
        if (key := (canonicalize_name(requirement.name), *requirement.extras)) not in needed:
            needed.add(key)
            for dependency in map(Requirement, requires(requirement.name) or []):
                if not dependency.marker or any(
                    dependency.marker.evaluate({"extra": e}) for e in ("", *requirement.extras)
                ):
                    pending.append(dependency)

    packages = [path.name for top in ("libs", "services") for path in (ROOT / top).iterdir()]
    graph = grimp.build_graph(
        *packages, include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )
    installed, provided_by = {name for name, *_ in needed}, packages_distributions()
    for module in {name.partition(".")[0] for name in graph.modules} - {*packages, *sys.stdlib_module_names}:
        importers = {name for name in graph.find_modules_that_directly_import(module) if ".adapters." not in name}
        assert not importers or installed & set(map(canonicalize_name, provided_by[module])), (module, importers)
