from hypothesis import given, settings

from skerry.api.spec import parse_spec, read_spec_text, validate_spec_statically
from tests.file_strategies import CORRUPTIONS, check_corrupted_file

VALID_TEXT = """\
objectives = { a = "min" }
islands = { count = 2, topology = [[0, 1]] }
algorithm = { name = "GA", mutation = "Creep" }
fitness.function = "a:b"
[space]
x = { type = "choice", values = [1] }
y = { type = "bits", size = 3 }"""


def validate_spec_file(path):
    validate_spec_statically(parse_spec(path, read_spec_text(path)), path.parent)


@settings(max_examples=60)
@given(CORRUPTIONS)
def test_spec_validation_raises_only_input_error(edits):
    check_corrupted_file(validate_spec_file, VALID_TEXT, edits)
