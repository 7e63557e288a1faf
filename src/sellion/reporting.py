"""Writes HTML reports: single files in which users' text stays text."""

import base64
from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2


def write_html(path: Path, package: str, filters: Mapping[str, Callable[..., Any]], **values: Any) -> None:
    """Fills in that package's report.html.jinja."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"base64": lambda data: base64.b64encode(data).decode(), **filters}
    template = environment.from_string(files(package).joinpath("report.html.jinja").read_text("utf-8"))
    path.write_text(template.render(values), "utf-8", errors="backslashreplace")
