"""An end-to-end check with workers that start afresh, as on macOS and Windows. `make portability` runs it,
with the kernels compiled for a generic processor.

Like many users' scripts, it has no `if __name__ == "__main__"`.
"""

from tempfile import TemporaryDirectory

import fsopt
from fsopt.experiment import workers

workers.can_fork = lambda: False


def first_two(problem, settings, rng):
    mask = problem.sample(1, rng)[0] & False
    mask[:2] = True
    return fsopt.Selection(mask)


learners = ["svm", "knn", "bayes", "logistic", "linear"]
entries = [{"name": "bpso", "sweep": {"learner": learners}}, "nrs_aco", "relieff", first_two]
results = fsopt.run({"algorithm": entries, "dataset": "wine", "folds": 2, "max_evaluations": 100}, jobs=2)
assert len(results.folds) == 16 and results.summary.accuracy.min() > 0.7, results

with TemporaryDirectory() as folder:
    fsopt.select("wine", out=folder, jobs=2, folds=3)
    selection = fsopt.open_selection(folder)
    assert selection.estimate.score > 0.9 and len(set(selection.predict("wine"))) == 3, selection
print("Spawned workers and generic kernels work.")
