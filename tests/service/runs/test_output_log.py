"""Rotation of a run's output log."""

from skerry.service.runs.output_log import MAX_BYTES, TAIL_BYTES, OutputLog


def test_rotation_retains_output_and_tail_spans_both_files(tmp_path):
    log = OutputLog(tmp_path / "output.log")
    content = b"first\n" + b"x" * MAX_BYTES
    assert log.read_tail() == ""
    with log.path.open("ab", buffering=0) as file:
        file.write(content)
        log.rotate_if_full()
        file.write(b"last\n")
        log.rotate_if_full()
    assert (tmp_path / "output.log.1").read_bytes() == content
    assert log.path.read_bytes() == b"last\n"
    assert log.read_tail() == "x" * (TAIL_BYTES - 5) + "last\n"
