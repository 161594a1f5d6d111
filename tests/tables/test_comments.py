"""Comment lines in text tables, and rows that only resemble them."""

import numpy as np
import pytest

import skerry as sk
from skerry.tables.reader import read_table


@pytest.mark.parametrize(
    "text",
    [
        "a y\n1 2\n#7 8\n3 4\n# 9 9 9\n5 6\n# end",
        'a,y\r\n1,2\r\n  #7,8\r\n3,4\r\n# a "quote, and, commas\r\n5,6\r\n',
        "# left, right\na,y\n#7,8\n1,2\n3,4\n5,6\n",
        "% made by a script\n% a y\n1 2\n% 7 8\n3 4\n5 6\n",
        "a;y\n1;2\n// second run\n3;4\n5;6\n",
        "# a,y\n#7,8\n1,2\n3,4\n5,6\n",
        "#a\ty\n1\t2\n3\t4\n5\t6\n",
        "#,a,y\n1,1,2\n2,3,4\n3,5,6\n",
        "id,a,y\np,1,2\n# second run\nq,3,4\nr,5,6\n",
        "id,a,y\n#1,1,2\n# second run\n#2,3,4\n#3,5,6\n",
        "#,a,y\n#1,1,2\n#2,3,4\n#3,5,6\n",
        'a,y,note\n1,2,"first line\n# second line"\n3,4,x\n#7,8,x\n5,6,x\n',
        'id,a,y\n"#1",1,2\nq,3,4\nr,5,6\n',
        "b,a,y\n#N/A,1,2\n#DIV/0!,3,4\n#7,8,9\n1,5,6\n",
    ],
)
def test_read_table_skips_comments_and_retains_rows(text, tmp_path):
    (tmp_path / "table.txt").write_text(text, newline="")
    table = read_table(tmp_path / "table.txt")
    assert [table.get_numeric_column(table.find_column(name)).tolist() for name in "ay"] == [
        [1, 3, 5],
        [2, 4, 6],
    ]


def test_comment_in_single_column_is_not_a_missing_value(write_file):
    table = read_table(write_file("table.txt", "a\n1\n# a pause\n\n3\n"))
    np.testing.assert_equal(table.get_numeric_column("a"), [1, np.nan, 3])


def test_marked_row_with_label_requires_comments_flag(write_file):
    path = write_file("table.csv", "id,a,y\np,1,2\n#q,3,4\nr,5,6\n# end\n")
    with pytest.raises(sk.InputError, match=r"line 3: '#q,3,4' .* --comments or --no-comments"):
        read_table(path)
    assert read_table(path, has_comments=True).get_numeric_column("y").tolist() == [2, 6]
    assert read_table(path, has_comments=False).get_numeric_column("y").tolist() == [2, 4, 6]
