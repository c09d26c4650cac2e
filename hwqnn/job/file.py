"""Reads job files, and changes their fields.

See docs/reference/job.md.
"""

import os
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from hwqnn.errors import InputError, suggestion
from hwqnn.spec import Spec
from hwqnn.storage import is_file, packaged

MAX_BYTES = 100_000
_MAX_NODES = 20_000
FILE_FIELDS = (
    ("device",),
    ("noise",),
    ("data", "source"),
    ("data", "test"),
    ("data", "folder"),
    ("model", "circuit"),
    ("model", "weights"),
)
_WORD_FIELDS = {
    "simulator",
    "optimizer",
    "gradient",
    "start",
    "steps",
    "batch",
    "shots",
    "learning_rate",
    "copies",
}


class _Loader(yaml.SafeLoader):
    """Keys in any letter case. A repeated key is an error, since YAML would keep the last in silence."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode):
                key.value = key.value.lower()
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
                if key.value in _WORD_FIELDS and isinstance(value, yaml.ScalarNode):
                    value.value = value.value.lower()
        return super().construct_mapping(node, deep)


def read_fields(name_or_path: str | Path) -> dict[str, Any]:
    """A job file or a packaged job as plain data. A file that it names is looked for beside it first."""
    path = job_path(name_or_path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES:,} bytes, too large for a job file.")
        fields = _parse(path.read_text(encoding="utf-8-sig"), str(path))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save the job file as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not isinstance(fields, dict):
        found = "is empty" if fields is None else "is not a mapping of keys to values"
        raise InputError(f"{path} {found}. A job needs `device:` and `data:`; `hwqnn init` writes one.")
    if isinstance(fields.get("data"), str):
        fields["data"] = {"source": fields["data"]}
    for *sections, key in FILE_FIELDS:
        section = fields.get(sections[0]) if sections else fields
        if isinstance(section, dict) and isinstance(name := section.get(key), str):
            section[key] = _beside(path, name, always=key == "weights")
    return fields


def parse_overrides(overrides: Iterable[str]) -> dict[str, Any]:
    """From texts such as `training.steps=20`, whose values are YAML. A later one comes later."""
    changes: dict[str, Any] = {}
    for override in overrides:
        field, equals, value = override.partition("=")
        if not equals:
            raise InputError(f"--set is {override!r}; expected FIELD=VALUE, as in training.steps=20.")
        changes.pop(field.strip(), None)
        changes[field.strip()] = _parse(value, f"--set {field}")
    return changes


def changed_fields(fields: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a job's plain data, with each dotted field of `changes` replaced in turn."""
    changed = _plain(fields)
    if isinstance(changed.get("data"), str):
        changed["data"] = {"source": changed["data"]}
    for field, value in changes.items():
        is_amount = field == "budget" and isinstance(value, Real)
        _set_field(changed, field, _plain({"usd": value} if is_amount else value))
    return changed


def _plain(value: Any) -> Any:
    """Python's callers pass paths, sections and NumPy's numbers, which JSON cannot hold."""
    if isinstance(value, Spec):
        return value.model_dump(exclude_unset=True)
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _set_field(fields: dict[str, Any], dotted: str, value: Any) -> None:
    *sections, key = dotted.split(".")
    for section in sections:
        if fields.get(section) is None:
            fields[section] = {}
        if not isinstance(fields := fields[section], dict):
            raise InputError(f"Cannot set {dotted}: {section} is {fields!r:.80}, not a section.")
    fields[key] = value


def job_path(name_or_path: str | Path) -> Path:
    jobs = {path.stem: path for path in sorted(packaged("jobs").glob("*.yaml"))}
    if is_file(name_or_path):
        return Path(name_or_path)
    if str(name_or_path) in jobs:
        return jobs[str(name_or_path)]
    hint = suggestion(str(name_or_path), jobs) or f" The packaged jobs are: {', '.join(jobs)}."
    raise InputError(f"There is no job file or packaged job {str(name_or_path)!r}.{hint}")


def _beside(job: Path, name: str, always: bool) -> str:
    """Unless `always`, only a name with a suffix or a folder is a path: `iris` stays the built-in set."""
    path = job.parent / os.path.expanduser(name)  # noqa: PTH111
    return str(path.resolve()) if (always or "." in name or "/" in name) and os.path.exists(path) else name  # noqa: PTH110


def _parse(text: str, source: str) -> Any:
    try:
        return _bounded(yaml.load(text, _Loader))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{source} is not valid YAML: {str(error).splitlines()[0]}.") from None


def _bounded(document: Any) -> Any:
    """Aliases can make a short file stand for an endless one."""
    pending = [document]
    for node in pending:
        pending += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
        if len(pending) > _MAX_NODES:
            raise yaml.YAMLError(f"it expands to more than {_MAX_NODES:,} values")
    return document
