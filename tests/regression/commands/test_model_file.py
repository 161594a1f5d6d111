from hypothesis import given, settings

from skerry.regression.commands.model_file import read_model
from tests.file_strategies import CORRUPTIONS, check_corrupted_file

VALID_TEXT = (
    '{"format": "skerry formulas", "version": 1, "target": "y",'
    '"missing": [], "size": 3, "front": [{"size": 3, "loss": 1, "r2": 1, "formula": "2*sin(x)"}]}'
)


@settings(max_examples=60)
@given(CORRUPTIONS)
def test_read_model_raises_only_input_error(edits):
    check_corrupted_file(lambda path: read_model(path, {}), VALID_TEXT, edits)
