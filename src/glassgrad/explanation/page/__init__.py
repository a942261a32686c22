"""One HTML file that needs nothing else. Its script only adds the stepping: all text is there."""

from __future__ import annotations

import base64
import re

from glassgrad.core.extras import require
from glassgrad.explanation.circuit import tag
from glassgrad.explanation.document import Document
from glassgrad.explanation.page.mathml import mathml


def html(document: Document) -> str:
    jinja2 = require("jinja2", "draw")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        kind=lambda block: type(block).__name__, mathml=mathml, tag=tag, inline=_inline, url=_url
    )
    return environment.get_template("page.html").render(document=document)


def _inline(svg: str) -> str:
    """The drawing as an element, which tells the style sheet its natural width."""
    element = re.sub(
        r"<!--.*?-->\n?|<title>.*?</title>\n?", "", svg[svg.index("<svg") :], flags=re.S
    )
    return re.sub(r'width="(\d+)pt" height="\d+pt"', r'style="--width: \1px"', element, count=1)


def _url(svg: str) -> str:
    """A plot goes in an image of its own, since its ids and styles would clash with another's."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
