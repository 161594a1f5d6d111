"""`RunConfig`, and the signatures, flags and request models that derive from it."""

import inspect
import re
from pathlib import Path

import jedi
import pytest

import skerry as sk
from skerry.api.config import KEYWORDS, OPTIMIZER_KEYWORDS, RunConfig, validate_options
from skerry.api.config_types import MAX_WORKERS, resolve_annotation
from skerry.api.request_models import build_request_model
from skerry.cli.flags import RESUME_FLAGS, list_service_flags
from skerry.storage.config_fingerprint import REQUIRED_KEYS

RESUME_FIELD_EXAMPLES = {
    # For each field: the valid boundary value, and the nearest invalid value.
    "seconds": (1e-9, 0),
    "generations": (0, -1),
    "evaluations": (1, 0),
    "target": (-1.5, float("inf")),
    "patience": (1, 0),
    "workers": (MAX_WORKERS, MAX_WORKERS + 1),
    "leases": (False, 0),
    "evaluation_timeout": (1e-9, 0),
    "max_consecutive_failures": (1, 0),
    "retry_failed": (True, 1),
    "accept_changes": (True, 1),
}
FIXED_FIELD_EXAMPLES = {
    "seed": (0, -1),
    "population": (1, 0),
    "islands": (1, 0),
    "asynchronous": (True, "true"),
    "noisy": (True, "true"),
}


def list_documented_arguments(documented):
    arguments_section = inspect.getdoc(documented).partition("Args:\n")[2].partition("\n\n")[0]
    return re.findall(r"(?m)^    (\w+): ", arguments_section)


def test_run_config_documents_every_field():
    assert list_documented_arguments(RunConfig) == list(KEYWORDS)


@pytest.mark.parametrize("name", KEYWORDS)
def test_run_config_annotation_resolves(name):
    resolve_annotation(RunConfig.__annotations__[name])


def test_run_config_treats_none_as_omitted():
    assert vars(RunConfig(**dict.fromkeys(KEYWORDS))) == vars(RunConfig())


def test_run_config_validates_arguments():
    with pytest.raises(sk.InputError, match=r"^leases: expected true or false, got 1$"):
        RunConfig(leases=1)


def test_validate_options_returns_only_passed_keywords():
    assert validate_options({"seed": 0, "target": None}) == {"seed": 0}


@pytest.mark.parametrize(
    ("function", "leading_parameters"),
    [
        (sk.minimize, ["fitness", "space"]),
        (sk.maximize, ["fitness", "space"]),
        (sk.evolve, ["fitness", "space", "objectives"]),
    ],
)
def test_public_function_exposes_and_documents_every_keyword(function, leading_parameters):
    parameters = inspect.signature(function).parameters
    assert list(parameters) == [*leading_parameters, *KEYWORDS]
    assert parameters["workers"].default == "auto"
    assert list_documented_arguments(function) == list(parameters)


@pytest.mark.parametrize("function_name", ["minimize", "maximize", "evolve"])
def test_static_completion_lists_every_keyword(function_name):
    project = jedi.Project(Path(sk.__file__).parent.parent)
    script = jedi.Script(f"import skerry\nskerry.{function_name}(f, space, ", project=project)
    completions = {completion.name for completion in script.complete()}
    assert {f"{name}=" for name in KEYWORDS} <= completions


def test_fingerprint_keys_cover_store_format():
    keys = {keyword.fingerprint_key for keyword in KEYWORDS.values()}
    assert set(REQUIRED_KEYS) - keys == {"space", "objectives", "planned", "warm", "population"}


def test_optimizer_rejects_termination_keyword():
    assert "generations" not in OPTIMIZER_KEYWORDS
    with pytest.raises(sk.InputError, match="unknown key 'generations'"):
        sk.Optimizer(sk.Bits(3), generations=1)


def test_unknown_keyword_suggests_the_keyword_that_ends_with_it():
    with pytest.raises(sk.InputError, match="did you mean 'evaluation_timeout'"):
        RunConfig(timeout=3)


def test_signature_of_validated_dataclass_shows_defaults_without_validators():
    assert str(inspect.signature(sk.LSHADE)) == "(shrink=True)"


def test_resume_flags_omit_fixed_keywords():
    assert set(RESUME_FLAGS) >= {*RESUME_FIELD_EXAMPLES, "address", "progress"}
    assert set(RESUME_FLAGS).isdisjoint([*FIXED_FIELD_EXAMPLES, "store", "no_store"])


def test_service_flags_match_request_fields():
    resume_flags = {*RESUME_FIELD_EXAMPLES, "progress"}
    submit_flags = (resume_flags | set(FIXED_FIELD_EXAMPLES)) - {"retry_failed", "accept_changes"}
    for is_resume, released_flags in [(True, resume_flags), (False, submit_flags)]:
        flags = set(list_service_flags(is_resume=is_resume))
        model = build_request_model("Options", "The options.", is_resume=is_resume)
        assert released_flags <= flags <= {*model.model_fields, "progress"}


@pytest.mark.parametrize(
    ("is_resume", "examples"),
    [(True, RESUME_FIELD_EXAMPLES), (False, RESUME_FIELD_EXAMPLES | FIXED_FIELD_EXAMPLES)],
)
def test_request_model_has_released_fields_and_bounds(is_resume, examples):
    model = build_request_model("Options", "The options.", is_resume=is_resume)
    schema = model.model_json_schema()
    assert set(schema["properties"]) >= set(examples)
    assert ("seed" in schema["properties"]) != is_resume
    assert all(field["default"] is None for field in schema["properties"].values())
    assert schema["additionalProperties"] is False and "required" not in schema
    assert model().model_dump(exclude_none=True) == {}
    for name, (valid_value, invalid_value) in examples.items():
        assert model(**{name: valid_value}).model_dump(exclude_none=True) == {name: valid_value}
        with pytest.raises(ValueError, match=name):
            model(**{name: invalid_value})


def test_request_model_schema_states_lower_bounds():
    schema = build_request_model("Options", "The options.", is_resume=True).model_json_schema()
    assert schema["properties"]["evaluations"]["anyOf"][0]["minimum"] == 1
    assert schema["properties"]["seconds"]["anyOf"][0]["exclusiveMinimum"] == 0


def test_request_model_accepts_only_count_of_islands():
    model = build_request_model("Options", "The options.", is_resume=False)
    with pytest.raises(ValueError, match="islands"):
        model.model_validate_json('{"islands": {"count": 2}}')
