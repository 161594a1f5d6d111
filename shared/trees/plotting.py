"""Drawing a tree with matplotlib."""

import itertools
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_FIGURE_INCHES = 60
_LEAF_COLOR = "#fdf0d5"
_FUNCTION_COLOR = "#d7e8f7"
_LINE_COLOR = "0.6"


class LabeledTree(NamedTuple):
    label: str
    children: list["LabeledTree"]


class _Box(NamedTuple):
    x: float
    y: int
    label: str
    child_xs: list[float]


def draw_tree(root: LabeledTree, ax: "Axes | None") -> "Axes":
    """Draw a tree on `ax`, or on a new figure, and return the axes."""
    boxes = _compute_layout(root)
    width = sum(not box.child_xs for box in boxes)
    height = 1 - min(box.y for box in boxes)
    if ax is None:
        ax = _create_axes(width, height, max(len(box.label) for box in boxes))
    for box in boxes:
        for child_x in box.child_xs:
            ax.plot((box.x, child_x), (box.y, box.y - 1), color=_LINE_COLOR, linewidth=1)
        color = _FUNCTION_COLOR if box.child_xs else _LEAF_COLOR
        ax.text(
            box.x,
            box.y,
            box.label,
            ha="center",
            va="center",
            fontsize=9,
            bbox={"boxstyle": "round", "facecolor": color, "edgecolor": _LINE_COLOR},
            parse_math=False,
        )
    ax.set(xlim=(-0.5, width - 0.5), ylim=(0.5 - height, 0.5))
    ax.set_axis_off()
    return ax


def _compute_layout(root: LabeledTree) -> list[_Box]:
    """Put the leaves in consecutive columns, and center each function above its arguments."""
    leaf_columns = itertools.count()
    boxes = []

    def add_subtree(tree: LabeledTree, y: int) -> float:
        child_xs = [add_subtree(child, y - 1) for child in tree.children]
        x = (child_xs[0] + child_xs[-1]) / 2 if child_xs else next(leaf_columns)
        boxes.append(_Box(x=x, y=y, label=tree.label, child_xs=child_xs))
        return x

    add_subtree(root, 0)
    return boxes


def _create_axes(column_count: int, row_count: int, max_label_length: int) -> "Axes":
    import matplotlib.pyplot as plt  # optional, and slow to import

    column_inches = 0.25 + 0.07 * max_label_length
    width_inches = min(1 + column_count * column_inches, _MAX_FIGURE_INCHES)
    height_inches = min(0.5 + 0.7 * row_count, _MAX_FIGURE_INCHES)
    _, ax = plt.subplots(figsize=(width_inches, height_inches), layout="constrained")
    return ax
