"""Imports the modules of the services and of the chassis, to find their errors, settings and limits."""

import importlib
import pkgutil
from types import ModuleType

from wakeline_chassis.services import EVERY_SERVICE

CHASSIS = "wakeline_chassis"


def modules() -> list[ModuleType]:
    """Imports and returns the modules of the chassis and the services, except `__main__` and the migrations."""
    packages = map(importlib.import_module, [CHASSIS, *(service.package for service in EVERY_SERVICE.values())])
    found = (each for package in packages for each in pkgutil.walk_packages(package.__path__, f"{package.__name__}."))
    return [importlib.import_module(each.name) for each in found if not each.name.endswith("__main__")]
