"""The JSON file that `skerry fit --model` writes and `skerry predict` reads.

The fields of `_ModelFile` and `_StoredFormula` are the keys. Every later release must open the
file, so any change other than a new optional key needs a new version. Version 2 adds the
constants that differ by category, and classes. Any other model is saved as version 1, which 0.1.0
reads unless a formula calls a function that it lacks.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from skerry.regression.categories import CategoryTable
from skerry.regression.commands.escaping import escape_text
from skerry.regression.formula import Formula, UserFunctions, fold_formula
from skerry.regression.model import Model
from skerry.shared.errors import InputError
from skerry.shared.text_files import read_text
from skerry.shared.validation import error_context

MAX_FILE_LENGTH = 1_000_000
"""In characters."""


class _StoredFormula(BaseModel):
    size: int
    loss: float
    r2: float
    formula: str
    constants: dict[str, dict[str, list[FiniteFloat]]] = {}
    """Version 2. By column and then by name, the values in the order of `categories`."""


class _ModelFile(BaseModel):
    format: Literal["skerry formulas"]
    version: Literal[1, 2]
    target: str
    missing: list[float]
    valid_codes: list[float] | None = None
    """Absent from files of skerry 0.1.0, which ignores it."""
    categories: dict[str, list[str]] = {}
    """Version 2. The labels of each categorical column."""
    classes: tuple[str, str] | None = None
    """Version 2. The formulas are the log-odds of the second label."""
    size: int
    front: list[_StoredFormula] = Field(min_length=1)


class SavedModel(NamedTuple):
    """A model, with attributes of the `Dataset` that it was fitted on."""

    model: Model
    missing_codes: list[float]
    valid_codes: list[float] | None
    classes: tuple[str, ...]


def serialize_model(
    model: Model,
    target_name: str,
    missing_codes: Sequence[float],
    valid_codes: Sequence[float],
    classes: tuple[str, ...],
) -> str:
    """Return the file's text. It only names user-defined functions, so opening it runs no code."""
    tables = [table for entry in model.front for table in entry.category_tables]
    contents = _ModelFile(
        format="skerry formulas",
        version=2 if tables or classes else 1,
        target=target_name,
        missing=list(missing_codes),
        valid_codes=list(valid_codes),
        categories={table.column: list(table.categories) for table in tables},
        classes=(classes[0], classes[1]) if classes else None,
        size=model.size,
        front=list(map(_store_formula, model.front)),
    )
    return json.dumps(contents.model_dump(exclude_defaults=True), indent=2) + "\n"


def read_model(path: Path, user_functions: UserFunctions) -> SavedModel:
    """Read and validate a model file. `user_functions` implement the functions that it names."""
    with error_context(path):
        contents = _parse_model_file(read_text(path, MAX_FILE_LENGTH))
        front = [_restore_formula(entry, contents.categories) for entry in contents.front]
    front.sort(key=lambda formula: formula.size)
    return SavedModel(
        model=Model(front=front, size=contents.size, user_functions=user_functions),
        missing_codes=contents.missing,
        valid_codes=contents.valid_codes,
        classes=contents.classes or (),
    )


def _store_formula(formula: Formula) -> _StoredFormula:
    constants = {
        table.column: {name: list(values) for name, values in table.constants.items()}
        for table in formula.category_tables
    }
    return _StoredFormula(
        size=formula.size,
        loss=formula.loss,
        r2=formula.r2,
        formula=formula.formula,
        constants=constants,
    )


def _restore_formula(entry: _StoredFormula, categories: Mapping[str, Sequence[str]]) -> Formula:
    tables = []
    for column, constants in entry.constants.items():
        labels = tuple(categories.get(column, ()))
        if not labels or any(len(values) != len(labels) for values in constants.values()):
            raise InputError(f"constants: expected one value for each category of {column!r}")
        values_by_name = {name: tuple(values) for name, values in constants.items()}
        tables.append(CategoryTable(column, labels, values_by_name))
    _check_formula(entry.formula, tables)
    return Formula(entry.size, entry.loss, entry.r2, entry.formula, category_tables=tuple(tables))


def _check_formula(text: str, tables: Sequence[CategoryTable]) -> None:
    """Raise InputError unless `text` is a formula that applies each constant to its own column."""
    column_names: set[str] = set()

    def record_column(name: str) -> str | None:
        column_names.add(name)
        return name

    def check_call(name: str, arguments: list[str | None]) -> None:
        for table in tables:
            if name in table.constants and arguments != [table.column]:
                raise InputError(f"{escape_text(name)}: expected the argument {table.column!r}")

    fold_formula(
        text,
        on_number=lambda _: None,
        on_column=record_column,
        on_call=check_call,
        on_operator=lambda *_: None,
    )
    for table in tables:
        if table.column not in column_names:
            raise InputError(f"constants: expected a column of the formula, got {table.column!r}")


def _parse_model_file(text: str) -> _ModelFile:
    try:
        return _ModelFile.model_validate_json(text)
    except ValidationError as error:
        first_error = error.errors()[0]
        if first_error["loc"] == ("version",):
            raise InputError("this model is from a later skerry; upgrade to read it") from None
        keys = [escape_text(str(key)) for key in first_error["loc"]]
        cause = ": ".join([*keys, first_error["msg"]])
        raise InputError(f"expected a model that `skerry fit --model` saved ({cause})") from None
