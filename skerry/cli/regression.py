"""The commands `fit` and `predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.models import OptionInfo

from skerry.cli.exit_handling import get_result_formatter, run_and_exit
from skerry.cli.flags import AsJson
from skerry.shared.importing import disable_gc
from skerry.shared.output_paths import validate_output_paths

# skerry.regression is imported inside the commands, because pandas is slow to import and belongs
# to an optional extra.
if TYPE_CHECKING:
    from skerry.regression.commands.prediction import Predictions
    from skerry.regression.commands.report import FitReport

RUN_FLAGS = ("seconds", "generations", "seed", "islands", "workers", "address", "progress")


def _make_option(help_text: str, panel: str, metavar: str | None = None) -> OptionInfo:
    option: OptionInfo = typer.Option(
        help=help_text, rich_help_panel=panel, metavar=metavar, show_default=False
    )
    return option


_TableFile = Annotated[Path, typer.Argument(help="A CSV or other text table, xlsx or Parquet.")]
_Header = Annotated[
    bool | None,
    _make_option("Whether the first row names the columns; by default, if it has words.", "Table"),
]
_Comments = Annotated[
    bool | None,
    _make_option("Whether a row whose label begins with #, % or // is a comment.", "Table"),
]
_Missing = Annotated[
    str | None, _make_option("Numbers that mark a missing value, such as -999; or none.", "Table")
]
_SummaryRows = Annotated[
    str | None,
    _make_option("Rows of totals or other statistics, such as 11,22-24; or none.", "Table", "ROWS"),
]


def fit(
    table: _TableFile,
    target: Annotated[
        str, _make_option("The column to predict: its name, or its number from 1.", "Table")
    ],
    weights: Annotated[str | None, _make_option("The column of row weights.", "Table")] = None,
    ignore: Annotated[
        list[str] | None, _make_option("A column to exclude; repeatable.", "Table")
    ] = None,
    categorical: Annotated[
        list[str] | None, _make_option("A column of category codes; repeatable.", "Table")
    ] = None,
    unit: Annotated[
        list[str] | None,
        _make_option("A column's unit, such as speed=km/h; repeatable.", "Table", "COLUMN=UNIT"),
    ] = None,
    header_units: Annotated[
        bool, _make_option("Read units from column names that end with one in brackets.", "Table")
    ] = False,
    missing: _Missing = None,
    summary_rows: _SummaryRows = None,
    header: _Header = None,
    comments: _Comments = None,
    holdout: Annotated[
        float, _make_option("The fraction of rows held out for testing; 0.25 by default.", "Table")
    ] = 0.25,
    functions: Annotated[
        str | None,
        _make_option("The function set, such as add,mul or default,tanh,file.py:name.", "Search"),
    ] = None,
    function_costs: Annotated[
        str | None, _make_option("What functions add to the size, such as exp=3,sin=2.", "Search")
    ] = None,
    nesting_limits: Annotated[
        str | None,
        _make_option("Depths within functions, such as sin:cos=0,exp=1; or one for all.", "Search"),
    ] = None,
    loss: Annotated[
        str | None,
        _make_option(
            "squared_error (the default), absolute_error, huber, file.py:name, or "
            "log_loss for a target of two classes.",
            "Search",
        ),
    ] = None,
    huber_threshold: Annotated[
        float | None,
        _make_option("The residual beyond which huber is linear; estimated by default.", "Search"),
    ] = None,
    noise: Annotated[
        str,
        _make_option("auto detects relative noise and outliers; constant does not.", "Search"),
    ] = "auto",
    max_size: Annotated[int | None, _make_option("The maximum formula size.", "Search")] = None,
    model: Annotated[
        Path | None, _make_option("Save the formulas, for `predict`.", "Output")
    ] = None,
    plot: Annotated[Path | None, _make_option("Save a plot: png, svg or pdf.", "Output")] = None,
    as_json: AsJson = False,
    **run_options: Any,
) -> None:
    """Find a short formula for one column of a table, by symbolic regression."""

    def run_fit() -> "FitReport":
        with disable_gc():
            from skerry.regression.commands import fit as commands

        validate_output_paths(table, image_flag="plot", model=model, plot=plot)
        islands = run_options.pop("islands", None)
        config = commands.parse_config(
            functions=functions,
            function_costs=function_costs,
            nesting_limits=nesting_limits,
            loss=loss,
            huber_threshold=huber_threshold,
            noise=noise,
            max_size=max_size,
            islands=islands,
        )
        dataset = commands.read_dataset(
            table,
            target=target,
            loss=loss,
            weights=weights,
            ignore=ignore or [],
            categorical=categorical or [],
            unit=unit or [],
            header_units=header_units,
            missing=missing,
            summary_rows=summary_rows,
            header=header,
            comments=comments,
        )
        try:
            report = commands.fit_dataset(
                dataset, config, holdout, {"progress": True} | run_options
            )
        except KeyboardInterrupt as interruption:
            if partial_report := vars(interruption).get("result"):
                commands.save_outputs(partial_report, model, plot)
            raise
        commands.save_outputs(report, model, plot)
        return report

    run_and_exit(run_fit, get_result_formatter(as_json), as_json)


def predict(
    model: Annotated[Path, typer.Argument(help="A file that `fit --model` saved.")],
    table: _TableFile,
    header: _Header = None,
    comments: _Comments = None,
    missing: _Missing = None,
    summary_rows: _SummaryRows = None,
    size: Annotated[
        int | None, _make_option("Use the best formula up to this size.", "Formula")
    ] = None,
    functions: Annotated[
        str | None, _make_option("User-defined functions it calls, as file.py:name.", "Formula")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Apply a saved formula to each row of a table, and print a column of CSV."""

    def run_prediction() -> "Predictions":
        with disable_gc():
            from skerry.regression.commands.prediction import predict_table

        return predict_table(
            model,
            table,
            size=size,
            functions=functions,
            header=header,
            comments=comments,
            missing=missing,
            summary_rows=summary_rows,
        )

    run_and_exit(run_prediction, get_result_formatter(as_json), redirects_stdout=True)
