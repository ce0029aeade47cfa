"""Fill a page's templates. Everything is escaped, and the browser is told to run our one script and fetch nothing."""

import base64
import hashlib
import re
import shlex
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from ise_dspy.reporting.figures import difference, figure, p_value, plural

TEMPLATES = Path(__file__).parent / "templates"
_SCRIPTS = {"ja": "[\\u3040-\\u30ff]", "ko": "[\\uac00-\\ud7af]", "zh": "[\\u3400-\\u9fff]"}


def render(name: str, **values: Any) -> str:
    """The page `NAME.html`, with its script `NAME.js` inside it."""
    style, script = ((TEMPLATES / file).read_text(encoding="utf-8") for file in ("page.css", f"{name}.js"))
    return _ENVIRONMENT.get_template(f"{name}.html").render(
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=version("ise-dspy"),
        **values,
    )


def _lang(text: str) -> Markup:
    """The attribute for text in a Chinese, Japanese or Korean script, which picks its font and its voice."""
    language = next((name for name, script in _SCRIPTS.items() if re.search(script, text)), None)
    return Markup(f' lang="{language}"' if language else "")


def _prose(sentence: str) -> Markup:
    """One of our sentences. Commands become code, flags stay on one line, and names in those scripts are marked."""
    text = re.sub(r"`((?:ise |--)[^`]*)`", r"<code>\1</code>", str(escape(sentence)))
    text = re.sub(r"(?<![\w-])--[a-z][a-z-]{1,24}", r'<span class="flag">\g<0></span>', text)
    runs = f"(?:{'|'.join(_SCRIPTS.values())})+"
    return Markup(re.sub(runs, lambda run: f"<span{_lang(run[0])}>{run[0]}</span>", text))


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters |= {
    "figure": figure,
    "difference": difference,
    "p": p_value,
    "plural": plural,
    "lang": _lang,
    "prose": _prose,
    "quote": lambda path: shlex.quote(str(path)),
    "n": "{:,.0f}".format,
}
