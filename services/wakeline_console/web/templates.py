"""The Jinja environment, with the functions and filters that templates may use."""

import shlex
import uuid

import jinja2
from markupsafe import Markup

from wakeline_console.views import diffs, entries, formats, json_tree, links, markdown
from wakeline_console.web import file_responses
from wakeline_wording import activity, feedback, figures, outcomes, reasons


class Templates:
    def __init__(self) -> None:
        self._environment = environment = jinja2.Environment(
            loader=jinja2.PackageLoader("wakeline_console"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=_visible,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        environment.globals |= {
            "asset": file_responses.static_url,
            "url": links.to,
            "new_id": lambda: uuid.uuid4().hex,
            "activity_words": activity,
            "diffs": diffs,
            "entries": entries,
            "feedback_words": feedback,
            "figures": figures,
            "formats": formats,
            "markdown": markdown,
            "outcome_words": outcomes,
            "reasons": reasons,
        }
        environment.filters |= {
            "json_tree": json_tree.of,
            "word": formats.word,
            "plural": figures.plural,
            "outside": links.outside,
            "local": links.local,
            "shell": shlex.quote,
        }

    def render(self, name: str, /, **values: object) -> str:
        return self._environment.get_template(name).render(values)


def _visible(value: object) -> object:
    return formats.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
