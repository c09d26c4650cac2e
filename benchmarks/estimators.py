"""Five-fold scores and fit times of the estimators' defaults on fake_fez.

The defaults were chosen on the training rows of iris, breast cancer and diabetes. The further sets had no
say. `--checks` runs all of scikit-learn's checks instead, with the default training on a small device.
"""

import argparse
import time
from collections import Counter

import numpy as np
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from hwqnn import QNNClassifier, QNNRegressor

DEVICE = "fake_fez"


def four_digits():
    rows, labels = datasets.load_digits(return_X_y=True)
    return rows[labels < 4], labels[labels < 4]


SETS = {
    "iris": lambda: datasets.load_iris(return_X_y=True),
    "breast_cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True),
    "wine": lambda: datasets.load_wine(return_X_y=True),
    "digits_0_to_3": four_digits,
    "moons": lambda: datasets.make_moons(400, noise=0.2, random_state=0),
    "digits": lambda: datasets.load_digits(return_X_y=True),
}


def five_folds(name):
    rows, labels = SETS[name]()
    estimator = (QNNRegressor if name == "diabetes" else QNNClassifier)(DEVICE)
    linear = LogisticRegression(max_iter=2000) if is_classifier(estimator) else Ridge()
    folds = (StratifiedKFold if is_classifier(estimator) else KFold)(5, shuffle=True, random_state=0)
    figures = []
    for train, test in folds.split(rows, labels):
        wall, cpu = time.perf_counter(), time.process_time()
        estimator.fit(rows[train], labels[train])
        times = time.perf_counter() - wall, time.process_time() - cpu
        scores = [estimator.set_params(predict_shots=n).score(rows[test], labels[test]) for n in (None, 1024)]
        figures.append([*scores, *times])
    exact, sampled, _, _ = np.mean(figures, axis=0)
    wall, cpu = np.median(figures, axis=0)[2:]
    classical = cross_val_score(make_pipeline(StandardScaler(), linear), rows, labels, cv=folds).mean()
    print(
        f"{name:14} {exact:.3f} ({sampled:.3f} at 1,024 shots; linear model {classical:.3f}); "
        f"a fit takes {wall:.1f} s ({cpu:.1f} s of CPU), the slowest {np.max(figures, axis=0)[2]:.1f} s",
        flush=True,
    )


def checks(kind):
    estimator = {"classifier": QNNClassifier, "regressor": QNNRegressor}[kind]("fake_guadalupe", copies=1)
    results = check_estimator(estimator, on_fail=None)
    print(kind, dict(Counter(result["status"] for result in results)))
    for result in results:
        if result["status"] != "passed":
            print(f"  {result['check_name']}: {result['status']}, {result['exception']!r:.200}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--checks", choices=("classifier", "regressor"))
    arguments = parser.parse_args()
    if arguments.checks:
        checks(arguments.checks)
    for name in () if arguments.checks else arguments.sets:
        five_folds(name)
