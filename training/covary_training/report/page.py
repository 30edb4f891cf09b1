"""Templates to a page. Every value is escaped unless it is a chart, and charts hold no names."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from covary.bundle.storage import replace_file
from covary.rows import Reason, Status
from covary.text import ALERT_NAMES
from covary_training.evaluation import wording
from covary_training.evaluation.tag_trust import is_checked
from covary_training.report import accuracy
from covary_training.report.canvas import RAMP

MOST_LINES = 300  # in a list that names every item


def check_page_name(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"a report is a web page; name it {path.stem}.html, not {path.name}")


def write_page(path: Path, template: str, **context: object) -> None:
    replace_file(path, render_page(template, **context))


def render_page(template: str, **context: object) -> bytes:
    return _environment().get_template(template).render(context).encode(errors="replace")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("covary_training.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (wording.number, wording.signed, wording.percent, wording.counted, wording.span)
    environment.filters |= {each.__name__: each for each in filters} | {"whole": "{:,.0f}".format}
    environment.globals |= {"ALERT_NAMES": ALERT_NAMES, "RAMP": RAMP, "Reason": Reason, "Status": Status}
    environment.globals |= {"release": version("covary"), "wording": wording, "accuracy": accuracy}
    environment.globals |= {"is_checked": is_checked, "MOST_LINES": MOST_LINES}
    return environment
