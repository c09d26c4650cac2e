"""Functions and classes as Markdown. It reads their source, so the PyTorch layer needs no PyTorch."""

import ast
import copy
import inspect
import re
import textwrap
from importlib.util import find_spec
from pathlib import Path

import hwqnn

_LONGEST_SIGNATURE = 100  # characters that fit a page's width


def public_names():
    public = [getattr(hwqnn, name) for name in hwqnn.__all__]
    parts = []
    for title, belongs in (("Functions", inspect.isfunction), ("Classes", inspect.isclass)):
        parts.append(f"## {title}")
        parts += [describe(f"{each.__module__}.{each.__name__}") for each in public if belongs(each)]
    return "\n\n".join(parts)


def describe(path):
    module, _, name = path.rpartition(".")
    source = ast.parse(Path(find_spec(module).origin).read_text(encoding="utf-8"))
    node = {getattr(node, "name", None): node for node in source.body}[name]
    parts = _class(node) if isinstance(node, ast.ClassDef) else [_signature(name, node), _docstring(node)]
    return "\n\n".join(filter(None, [f"### `{name}`", *parts]))


def _class(node):
    methods = {member.name: member for member in node.body if isinstance(member, ast.FunctionDef)}
    if "__init__" in methods:
        yield _signature(node.name, methods["__init__"])
    yield _docstring(node)
    if node.bases:
        yield "Extends " + ", ".join(f"`{ast.unparse(base)}`" for base in node.bases) + "."
    fields = [ast.unparse(member.target) for member in node.body if isinstance(member, ast.AnnAssign)]
    if fields := [f"`{name}`" for name in fields if not name.startswith("_")]:
        yield f"Fields: {', '.join(fields)}."
    for name, method in methods.items():
        if name.startswith("_") or not ast.get_docstring(method):
            continue
        yield f"#### `{node.name}.{name}`"
        if not any("property" in ast.unparse(decorator) for decorator in method.decorator_list):
            yield _signature(name, method)
        yield _docstring(method)


def _signature(name, function):
    """With defaults, and without annotations, whose aliases mean nothing outside the code."""
    arguments = copy.deepcopy(function.args)
    arguments.args = [argument for argument in arguments.args if argument.arg not in ("self", "cls")]
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    text = f"{name}({ast.unparse(arguments)})"
    lines = textwrap.fill(text, _LONGEST_SIGNATURE, subsequent_indent="    ", break_on_hyphens=False)
    return f"```text\n{lines}\n```"


def _docstring(node):
    text = (ast.get_docstring(node) or "") + "\n"
    return re.sub(r"^([A-Z]\w+):\n((?:\n* {4}.*\n)+)", _section, text, flags=re.M).strip()


def _section(found):
    """One section of a docstring in Google's style, such as `Args:`."""
    title, body = found[1], textwrap.dedent(found[2])
    if title.startswith("Example"):
        return f"```text\n{body}```\n"
    if title not in ("Args", "Attributes", "Raises"):
        return f"**{title}:** {body}"
    items = re.sub(r"^(\S[^:\n]*): ", r"- `\1`: ", body, flags=re.M)
    return f"**{title}:**\n\n{items}"
