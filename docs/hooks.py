"""Fits the repository's pages into the site, and fills in the lists that come from the code."""

import json
import logging
import re
import subprocess
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path

from mkdocs.structure.files import File

from uq_core.plugins.registry import discover, implementation
from uq_core.testing import checks

ROOT = Path(__file__).parents[1]
UQ = [sys.executable, "-m", "uq_core"]
log = logging.getLogger("mkdocs.hooks")


def on_files(files, config):
    """The README is the front page."""
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    text = re.sub(r"\]\((?!#|\w+:)", "](../", text).replace("](../docs/", "](")
    files.append(File.generated(config, "index.md", content=text))
    return files


def on_page_markdown(markdown, page, **_):
    """Fill in the lists. A link to a file outside docs/ becomes its path in the repository."""

    def as_path(link):
        text, path = link.groups()
        if not (ROOT / path).exists():
            log.warning("%s links to %s, which does not exist.", page.file.src_uri, path)
        return f"`{path}`" if text.strip("`") in path else f"{text} (`{path}`)"

    markdown = re.sub(r"<!-- (\w+) -->", lambda mark: "\n\n".join(LISTS[mark[1]]()), markdown)
    markdown = markdown.replace("](../README.md", "](index.md")
    return re.sub(r"\[([^\]]*)\]\(\.\./([^)#]+)[^)]*\)", as_path, markdown)


def commands():
    """Each command's help."""
    listing = _help().partition("Commands:")[2]
    for name in re.findall(r"^  (\w+)", listing, re.MULTILINE):
        yield f"### uq {name}"
        yield f"```text\n{_help(name)}```"


def options():
    """The options of each backend and case, and what their presets change."""
    registry = discover()
    for spec in (*registry.backends.values(), *registry.cases.values()):
        yield f"### {spec.name}"
        yield f"{spec.summary}."
        fields = implementation(spec.options).model_fields
        rows = [(f"`{key}`", _typed(at.default), at.description) for key, at in fields.items()]
        yield _table(["Option", "Default", "Meaning"], rows)
        yield from _presets(spec.presets, "")
        if spec.name in registry.cases:
            for backend, presets in spec.tuning.items():
                yield from _presets(presets, f" with `{backend}`")


def routes():
    """The service's routes, bodies and metrics."""
    with tempfile.TemporaryDirectory() as folder:
        schema, metrics = _served(Path(folder, "run"))
    yield f"These are for a run of the case `dose`. {schema['info']['description']}"
    rows = [
        (f"`{verb.upper()} {path}`", route["description"])
        for path, verbs in schema["paths"].items()
        for verb, route in verbs.items()
    ]
    yield _table(["Route", "Purpose"], rows)
    for name in ("Predict", "Prediction", "Window", "Push", "Row", "Truth", "Counted"):
        body = schema["components"]["schemas"][name]
        yield f"### {name}"
        yield body.get("description", "")
        rows = [(f"`{key}`", at.get("description")) for key, at in body["properties"].items()]
        yield _table(["Key", "Meaning"], rows)
    yield "### Prometheus metrics"
    yield _table(["Metric", "Meaning"], re.findall(r"HELP (uq_\w+)(?<!_created) (.*)", metrics))


def plugin_checks():
    """The checks' names, from a built-in plugin of each kind."""
    for kind, example in {"backend": "pod", "case": "darcy", "calibrator": "pointwise"}.items():
        yield f"### Of a {kind}"
        yield "\n".join(f"- `{check.name}`" for check in checks(example))


LISTS = {"commands": commands, "options": options, "routes": routes, "checks": plugin_checks}


def _help(*command):
    return subprocess.check_output([*UQ, *command, "--help"], text=True)


def _served(run):
    """A schema belongs to a run, so train a small one and ask its service."""
    job = ["run", "--backend", "pod", "--case", "dose", "--preset", "quick", "--out", run]
    subprocess.check_output([*UQ, *job])
    serve = [*UQ, "serve", run, "--port", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            greeting = next(line for line in server.stdout if "http://" in line)
            address = re.search(r"http://([\d.:]+\d)", greeting)[1]
            return json.loads(_get(address, "/openapi.json")), _get(address, "/metrics")
        finally:
            server.terminate()


def _get(address, path):
    connection = HTTPConnection(address, timeout=60)
    connection.request("GET", path)
    return connection.getresponse().read().decode()


def _presets(presets, condition):
    for name, values in presets.items():
        settings = ", ".join(f"`{key}={_typed(value)}`" for key, value in values.items())
        yield f"The preset `{name}`{condition} sets {settings or 'nothing'}."


def _typed(value):
    """A value as `--set` takes it."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return "" if value is None else str(value)


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = [[" ".join((cell or "").split()) for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)
