"""Text layout for printed results."""

from collections.abc import Sequence


def format_labeled_lines(lines: dict[str, str]) -> str:
    """Format labels and their texts as two aligned columns. A text may have several lines."""
    label_width = max(map(len, lines)) + 2
    continuation = "\n" + " " * label_width
    return "\n".join(
        label.ljust(label_width) + text.replace("\n", continuation) for label, text in lines.items()
    )


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Format rows of single-line cells as left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def shorten_text(text: str, max_length: int) -> str:
    """Return one line of at most `max_length` characters, with control characters escaped."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    return text if len(text) <= max_length else f"{text[: max_length - 3]}..."
