import pickle

import numpy as np
import pandas as pd
import pytest
import sympy

import skerry as sk
from skerry.regression.postprocessing.categories.selection import CategorySelector

RNG = np.random.default_rng(0)
ROW_COUNT = 120
MATERIALS = np.array(["glass", "oak", "steel"])
CODES = np.arange(ROW_COUNT) % 3
FRAME = pd.DataFrame(
    {
        "t": RNG.uniform(0.5, 4, ROW_COUNT),
        "material": MATERIALS[CODES],
        "site": RNG.choice(["north", "south"], ROW_COUNT),
    }
)
T = FRAME["t"].to_numpy()
A, B = np.array([4.5, 2.0, 3.25]), np.array([0.3, 1.2, 0.7])
NOISE = RNG.normal(size=ROW_COUNT)


def fit_regressor(X, y, generations=40, sample_weight=None, **options):
    regressor = sk.SymbolicRegressor(generations=generations, random_state=0, **options)
    return regressor.fit(X, y, sample_weight)


@pytest.fixture(scope="module")
def decay_model():
    return fit_regressor(FRAME, A[CODES] * np.exp(-B[CODES] * T))


def test_fit_recovers_law_and_table_of_constants(decay_model):
    assert decay_model.formula_ == "a(material)*exp(-b(material)*t)"
    table = decay_model.category_constants_["material"]
    assert table.to_dict("list") == {"a": A.tolist(), "b": B.tolist()}
    assert table.index.tolist() == MATERIALS.tolist()


def test_predict_agrees_with_sympy_for_every_formula(decay_model):
    model = pickle.loads(pickle.dumps(decay_model))
    symbols = sympy.symbols(list(FRAME))
    for entry in model.front_:
        expression = model.sympy(entry.size)
        assert str(sympy.sympify(entry.formula)) == str(expression)
        expected = sympy.lambdify(symbols, expression)(*(FRAME[name].to_numpy() for name in FRAME))
        np.testing.assert_allclose(model.predict(FRAME, entry.size), expected, rtol=1e-12)
    assert r"a{\left(\text{material} \right)}" in model.latex()


def test_predict_rejects_unseen_category_only_in_used_column(decay_model):
    expected = decay_model.predict(FRAME)
    assert (decay_model.predict(FRAME.assign(site="west")) == expected).all()
    message = r"column 'material'.*\('glass', 'oak', 'steel'\), got 'Steel'; did you mean 'steel'"
    with pytest.raises(sk.InputError, match=message):
        decay_model.predict(FRAME.assign(material="Steel"))


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (A[CODES] * T ** B[CODES], "a(material)*t**b(material)"),
        (A[CODES] * T / (T + B[CODES]), "a(material)*t/(t + b(material))"),
        (A[CODES] * T + np.where(FRAME["site"] == "north", 1, 3), "a(material)*t + b(site)"),
        (2 * T**2, "2*t**2"),
    ],
    ids=["exponent", "saturation", "two columns", "no column"],
)
def test_fit_varies_only_constants_that_differ(y, expected):
    assert fit_regressor(FRAME, y, generations=400).formula_ == expected


def test_fit_shares_constant_under_noise():
    model = fit_regressor(FRAME, A[CODES] * np.exp(-0.5 * T) + 0.02 * NOISE)
    assert list(model.category_constants_) == ["material"]
    table = model.category_constants_["material"]
    np.testing.assert_allclose(table.to_numpy(), A[:, None], rtol=0.03)


def test_fit_finds_frequencies_from_few_noisy_rows_in_each_category():
    rng = np.random.default_rng(1)
    codes, t = np.arange(240) % 20, rng.uniform(0.2, 5, 240)
    amplitudes, frequencies = rng.uniform(1, 5, 20), rng.uniform(0.5, 2.5, 20)
    y = amplitudes[codes] * np.sin(frequencies[codes] * t) + 0.05 * rng.normal(size=240)
    model = fit_regressor(pd.DataFrame({"t": t, "lot": pd.Categorical(codes)}), y, generations=100)
    assert model.formula_ == "a(lot)*sin(b(lot)*t)"
    np.testing.assert_allclose(model.category_constants_["lot"]["b"], frequencies, atol=0.05)


def test_interrupted_selection_keeps_results_of_search(monkeypatch):
    def raise_interruption(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(CategorySelector, "fit_each_category", raise_interruption)
    with pytest.raises(KeyboardInterrupt) as interruption:
        fit_regressor(FRAME, A[CODES] * np.exp(-B[CODES] * T), generations=500)
    assert interruption.value.result.model.get_formula().r2 > 0.9999


def test_fit_of_declared_codes_omits_category_without_weight():
    model = fit_regressor(
        10 * CODES[:, None], A[CODES], sample_weight=CODES != 1, categorical_features=[0]
    )
    assert model.category_constants_["x0"].to_dict() == {"a": {0: 4.5, 20: 3.25}}
    assert model.predict([[20.0], [0.0]]).tolist() == [3.25, 4.5]
    with pytest.raises(sk.InputError, match="got '10'"):
        model.predict([[10]])


def test_classifier_fits_threshold_for_each_category():
    labels = np.array([1.0, 2.2, 3.4])[CODES] < T + 0.1 * NOISE
    model = sk.SymbolicClassifier(generations=16, random_state=0).fit(FRAME, labels)
    assert list(model.category_constants_) == ["material"]
    assert model.score(FRAME, labels) > 0.93
