"""The modules of the services and of the chassis."""

import importlib
import pkgutil
from types import ModuleType

from wakeline_chassis.services import EVERY_SERVICE

CHASSIS = "wakeline_chassis"


def modules() -> list[ModuleType]:
    """Migrations are no package, and so are left out."""
    packages = map(importlib.import_module, [CHASSIS, *(service.package for service in EVERY_SERVICE.values())])
    found = (each for package in packages for each in pkgutil.walk_packages(package.__path__, f"{package.__name__}."))
    return [importlib.import_module(each.name) for each in found if not each.name.endswith("__main__")]
