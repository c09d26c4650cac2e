"""The `data` section of a job file."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hwqnn.spec import Spec

Label = bool | int | float | str
Share = Annotated[float, Field(gt=0, lt=1)]
Task = Literal["classification", "regression"]


class DataSpec(Spec):
    """Where the rows come from, how they are split, and how they become angles."""

    source: Annotated[str, Field(min_length=1)]
    """A CSV, TSV, Excel, Parquet or NumPy file, or the name of a built-in set such as breast_cancer."""
    label: str | int | Annotated[tuple[str | int, ...], Field(min_length=1)] | None = None
    """The column of a file that the model learns to predict, or a list of them for a regression."""
    task: Task | Literal["auto"] = "auto"
    """With auto, text and a few whole numbers are classes, and other numbers are a regression."""
    classes: Annotated[tuple[Label, ...], Field(min_length=2)] | None = None
    """Keep only the rows with these labels."""
    features: Annotated[int, Field(ge=1)] | Literal["all", "auto"] = "auto"
    """Principal components; all skips PCA. auto is all under the linear encoding, and otherwise keeps 75% of
    the variance with 4 to 10."""
    train: Annotated[int, Field(ge=2)] | Share | None = None
    """Training rows, as a count or a share. By default the rows left over, up to 2,000."""
    test: Annotated[int, Field(ge=1)] | Share | Annotated[str, Field(pattern=r"\.[A-Za-z]+$")] | None = None
    """Test rows, as a count, a share or a file. By default a quarter, or what train leaves, up to 500."""
    validation: Annotated[int, Field(ge=0)] | Share = 0
    """Rows set aside for early stopping and for choosing among starts or settings."""
    split: Literal["auto", "random", "time"] = "auto"
    """time tests on the latest rows, by their dates or else their order. auto is time for rows in order of a
    date, unless there is a group."""
    group: str | None = None
    """A column, such as a patient, whose rows must not be split among training, validation and test."""
    seed: Annotated[int, Field(ge=0)] | None = None
    """The seed of the split alone. By default the job's, which also draws the start and the shots."""
    scaling: Literal["auto", "centred", "minmax_pi", "minmax_2pi", "none"] = "auto"
    """How features become angles: centred on 0, stretched over [0, π] or [0, 2π], or left as they are.
    auto is centred, or none for your own circuit if the table has a column for each of its inputs."""
    spread: Annotated[float, Field(gt=0, le=10)] | Literal["auto"] = "auto"
    """The widest centred feature's standard deviation, in radians. auto is 0.5, or 0.3 for a regression;
    under the linear encoding it is 1."""
    standardize: bool | None = None
    """Give every column unit variance before PCA. By default yes, except for images and scaling: none."""
    missing: Literal["error", "drop", "impute"] = "error"
    """An empty cell stops the job, drops its row, or takes the training rows' median or commonest value."""
    ignore: tuple[str, ...] = ()
    """Columns to leave out, such as identifiers."""
    keep: tuple[str, ...] = ()
    """Columns to use as they are, though they look like a row counter or the label, or hold a wild cell."""
    categorical: tuple[str, ...] = ()
    """Columns of categories that are written as numbers. Columns of text are categories already."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a text file. Needed only where a number such as 1,234 could be read either way."""
    header: bool | None = None
    """Whether the first row of a text file or a sheet names the columns. By default its cells decide."""
    folder: str | None = None
    """For mnist and fashion_mnist, a folder of IDX files to read in place of OpenML."""

    @model_validator(mode="after")
    def _one_way_to_split(self) -> Self:
        if self.split == "time" and self.group is not None:
            raise ValueError("split is time, which cannot also keep each group whole. Remove one of them.")
        return self
