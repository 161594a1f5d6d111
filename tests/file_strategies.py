"""Hypothesis strategies and checks for the property tests of file readers."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hypothesis import strategies as st

import skerry as sk

NON_NEGATIVE_INTEGERS = st.integers(0, 10**6)

_INSERTIONS = [
    *(b"", b"\0", b"\xff", b"\n", b"[", b'"', b";"),
    *(b"-", b"0", b"1e999", b"nan", b"9" * 5000),
]
CORRUPTIONS = st.lists(
    st.tuples(st.integers(0, 200), st.integers(0, 9), st.sampled_from(_INSERTIONS)), max_size=3
)
"""Lists of edits. Each is an offset, the number of bytes to delete, and the bytes to insert."""


@dataclass(frozen=True)
class TextStyle:
    """The whitespace, letter case and encoding of a file, which must not affect its meaning."""

    line_prefix: str
    line_suffix: str
    separator: str
    terminator: str
    convert_case: Callable[[str], str]
    encoding: str

    def encode_lines(self, lines):
        styled = (self.line_prefix + self.convert_case(line) + self.line_suffix for line in lines)
        return (self.separator.join(styled) + self.terminator).encode(self.encoding)

    def encode_rows(self, rows):
        return self.encode_lines(" ".join(map(str, row)) for row in rows)


@st.composite
def text_styles(draw, encodings=("utf-8", "utf-8-sig")):
    newline = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    return TextStyle(
        line_prefix=draw(st.sampled_from(["", " "])),
        line_suffix=draw(st.sampled_from(["", "  "])),
        separator=newline * draw(st.integers(1, 2)),
        terminator=newline * draw(st.integers(0, 2)),
        convert_case=draw(st.sampled_from([str, str.lower, str.upper])),
        encoding=draw(st.sampled_from(encodings)),
    )


def read_temporary_file(read, content):
    """Return `read(path)` for a new file. `tmp_path` would be shared by a test's examples."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "file")
        path.write_bytes(content)
        return read(path)


def check_corrupted_file(read, valid_text, edits):
    """Check that `read` raises only `InputError`, and not even that if there are no edits."""
    content = bytearray(valid_text.encode())
    for offset, deleted_count, insertion in edits:
        start = offset % (len(content) + 1)
        content[start : start + deleted_count] = insertion
    try:
        read_temporary_file(read, content)
    except sk.InputError:
        if not edits:
            raise
