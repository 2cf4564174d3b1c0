"""Generates the reference pages: `python -m tools.references DESCRIPTOR_SET FOLDER`."""

import sys
from pathlib import Path

from tools.references import api, errors, events, limits, settings
from tools.references.proto_descriptors import Protos

_NOTICE = "<!-- `make references` writes this page. Change its source, not the page. -->"


def main(descriptor_set: Path, folder: Path) -> None:
    protos = Protos(descriptor_set.read_bytes())
    pages = {
        **api.pages(protos),
        "errors.md": errors.page(),
        "events.md": events.page(protos),
        "limits.md": limits.page(),
        "settings.md": settings.page(),
    }
    for name, blocks in pages.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n\n".join([_NOTICE, *filter(None, blocks)]) + "\n", encoding="utf-8")


main(*map(Path, sys.argv[1:]))
