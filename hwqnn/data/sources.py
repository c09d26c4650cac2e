"""The table that `data.source` names."""

from pathlib import Path

from hwqnn.data.builtin import BUILTIN, LABEL, builtin_table
from hwqnn.data.files import read_table
from hwqnn.data.images import OPENML_IDS, image_table
from hwqnn.data.spec import DataSpec
from hwqnn.data.table import Table
from hwqnn.errors import InputError, suggestion

NAMED_SOURCES = (*BUILTIN, *OPENML_IDS)
IMAGE_SOURCES = ("digits", *OPENML_IDS)


def load_source(spec: DataSpec) -> tuple[Table, DataSpec]:
    """The table, and the settings with a named source's defaults filled in."""
    source = spec.source
    if source not in NAMED_SOURCES:
        path = Path(source).expanduser()
        if not path.suffix and not path.exists():
            hint = suggestion(path.name, NAMED_SOURCES) or f" Use a file, or {', '.join(NAMED_SOURCES)}."
            raise InputError(f"data.source is {source!r}, which is neither a data set nor a file.{hint}")
        return read_table(path, spec.decimal), spec
    defaults: dict[str, object] = {"label": LABEL if spec.label is None else spec.label}
    if source in IMAGE_SOURCES and spec.standardize is None:
        defaults["standardize"] = False  # pixels share a unit, and the border's are nearly constant
    table = builtin_table(source) if source in BUILTIN else image_table(source, spec.folder)
    return table, spec.model_copy(update=defaults)
