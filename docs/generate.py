"""Writes `docs/reference` from the Jinja templates in `docs/templates`. `make reference` runs it.

In a template, `{{ data.files.MAX_FILE_BYTES | size }}` is that constant of `hwqnn.data.files`, and
`{{ profile("ibm_fez").timing.margin | percent }}` is a field of a device's profile.
"""

import inspect
import json
import pkgutil
from importlib import import_module
from pathlib import Path

import typer
from jinja2 import Environment, FileSystemLoader, StrictUndefined

import hwqnn
from docs.python_names import describe, public_names
from hwqnn.cli.app import app
from hwqnn.devices.profile import profile_for

TEMPLATES = Path(__file__).parent / "templates"
REFERENCE = Path(__file__).parent / "reference"
_TYPES = {"integer": "whole number", "string": "text", "boolean": "`true` or `false`", "null": "`null`"}
_LIMITS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


class _Module:
    """A module for templates. Its submodules are imported as they are named, since some need extras."""

    def __init__(self, path):
        self._path = path

    def __getattr__(self, name):
        module = import_module(self._path)
        if name in _submodules(module):
            return _Module(f"{self._path}.{name}")
        return getattr(module, name)


def _submodules(module):
    return [found.name for found in pkgutil.iter_modules(getattr(module, "__path__", []))]


def _written(value):
    """What a placeholder shows: 0.02, 5,000, 20 million, or 1, 3 and 10."""
    if isinstance(value, tuple | list):
        return ", ".join(map(_written, value[:-1])) + f" and {_written(value[-1])}"
    if not isinstance(value, int | float):
        return value
    if value >= 1e6 and value % 1e6 == 0:
        return f"{value / 1e6:,g} million"
    return f"{value:,.10g}".replace("-", "−")


def _percent(share):
    return f"{100 * share:g}%"


def _size(count):
    return f"{count / 1e6:g} MB" if count >= 1e6 else f"{count / 1e3:g} kB"


def _values(field):
    """What a field of the JSON schema accepts, in words."""
    if "anyOf" in field:
        return ", ".join(dict.fromkeys(map(_values, field["anyOf"])))
    if "enum" in field or "const" in field:
        return ", ".join(f"`{value}`" for value in field.get("enum") or [field["const"]])
    kind = field.get("type", "anything")
    if kind == "array":
        return f"list of ({_values(field['items'])})" if field.get("items") else "list"
    if kind == "object":
        return "mapping"
    limits = " and ".join(f"{sign} {field[key]:,}" for key, sign in _LIMITS.items() if key in field)
    return f"{_TYPES.get(kind, kind)} {limits}".strip()


def _fields(section, prefix=""):
    for name, field in section["properties"].items():
        if "$ref" in field:
            continue
        if "default" in field:
            default = "Default: `{}`".format(json.dumps(field["default"]).replace('"', ""))
        else:
            default = "Required"
        yield f"### `{prefix}{name}`"
        yield field.get("description", "")
        yield f"{default}. Takes: {_values(field)}."


def job_fields():
    schema = hwqnn.Job.model_json_schema()
    parts = ["## Top level", *_fields(schema)]
    for name, field in schema["properties"].items():
        if "$ref" in field:
            section = schema["$defs"][field["$ref"].rpartition("/")[2]]
            parts += [f"## `{name}`", section.get("description", ""), field.get("description", "")]
            parts += _fields(section, f"{name}.")
    return "\n\n".join(filter(None, parts))


def _command(command, name):
    yield f"## `{name}`"
    yield inspect.cleandoc(command.help)
    rows = ["| Argument | Meaning |", "|---|---|"]
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            spelt = parameter.name.upper()
        else:
            spelt = " ".join(
                filter(None, ["/".join(parameter.opts + parameter.secondary_opts), parameter.metavar])
            )
        meaning = " ".join((parameter.help or "").split()).replace("|", "\\|")
        if parameter.default not in (None, "") and parameter.default is not False:
            meaning += f" Default: `{parameter.default}`."
        rows.append(f"| `{spelt}` | {meaning} |")
    if command.params:
        yield "\n".join(rows)
    for word, inner in getattr(command, "commands", {}).items():
        yield from _command(inner, f"{name} {word}")


def commands():
    return "\n\n".join(_command(typer.main.get_command(app), "hwqnn"))


def environment():
    jinja = Environment(
        loader=FileSystemLoader(TEMPLATES),
        undefined=StrictUndefined,
        finalize=_written,
        keep_trailing_newline=True,
    )
    jinja.filters |= {"percent": _percent, "size": _size}
    jinja.globals |= {name: _Module(f"hwqnn.{name}") for name in _submodules(hwqnn)}
    jinja.globals |= {
        "profile": profile_for,
        "packaged": hwqnn.Job.load,
        "job_fields": job_fields,
        "commands": commands,
        "public_names": public_names,
        "describe": describe,
    }
    return jinja


def page(name):
    notice = f"<!-- Generated by `make reference`. Edit docs/templates/{name}, and not this file. -->"
    return f"{notice}\n\n{environment().get_template(name).render()}"


if __name__ == "__main__":
    for template in TEMPLATES.glob("*.md"):
        (REFERENCE / template.name).write_text(page(template.name), encoding="utf-8")
