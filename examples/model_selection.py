"""Tune a scikit-learn pipeline with a model choice and early stopping.

    python examples/model_selection.py [--evaluations 12] [--store tuning.db]

The search selects a linear model or a neural network for handwritten digits, with the parameters
of that model, and optionally a PCA. Most candidates train for 4 of the 16 epochs.
"""

import argparse

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skerry as sk

EPOCH_COUNT = 16
SPACE = {
    "uses_pca": sk.Choice([False, True]),
    "component_count": sk.Integer(8, 48, active_if={"uses_pca": True}),
    "model": sk.Choice(["linear", "network"]),
    "alpha": sk.Real(1e-6, 1, log=True),
    "loss": sk.Choice(["hinge", "log_loss"], active_if={"model": "linear"}),
    "width": sk.Ordinal([16, 32, 64, 128], active_if={"model": "network"}),
    "learning_rate": sk.Real(1e-4, 0.1, log=True, active_if={"model": "network"}),
}

images, digits = load_digits(return_X_y=True)
x_rest, x_test, y_rest, y_test = train_test_split(images, digits, test_size=0.2, random_state=0)
x_train, x_validation, y_train, y_validation = train_test_split(x_rest, y_rest, random_state=0)


def create_pipeline(parameters):
    if parameters["model"] == "linear":
        model = SGDClassifier(parameters["loss"], alpha=parameters["alpha"], random_state=0)
    else:
        model = MLPClassifier(
            [parameters["width"]],
            alpha=parameters["alpha"],
            learning_rate_init=parameters["learning_rate"],
            random_state=0,
        )
    reduction = "passthrough"
    if parameters["uses_pca"]:
        reduction = PCA(parameters["component_count"], random_state=0)
    return make_pipeline(StandardScaler(), reduction, model)


def train_epochs(parameters):
    """Yield the pipeline after each epoch."""
    pipeline = create_pipeline(parameters)
    features = pipeline[:-1].fit_transform(x_train)
    for _ in range(EPOCH_COUNT):
        pipeline[-1].partial_fit(features, y_train, classes=np.arange(10))
        yield pipeline


def generate_accuracies(parameters):
    """The fitness function. skerry closes this generator when it prunes the candidate."""
    for pipeline in train_epochs(parameters):
        yield pipeline.score(x_validation, y_validation)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--evaluations", type=int, default=12, help="the budget, in full trainings")
    parser.add_argument("--store", help="a file from which the same command resumes")
    arguments = parser.parse_args()

    result = sk.maximize(
        generate_accuracies,
        SPACE,
        fidelity=sk.Fidelity(1, EPOCH_COUNT),
        evaluations=arguments.evaluations,
        store=arguments.store,
        seed=1,
    )
    print(result)
    *_, pipeline = train_epochs(result.best.genome)
    print(f"test accuracy: {pipeline.score(x_test, y_test):.3f}")
    return result


if __name__ == "__main__":
    main()
