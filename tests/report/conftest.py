"""Made-up results, so that tables can be tested against values known in advance."""

import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.figure import Figure

from fsopt.experiment import store
from fsopt.experiment.record import DatasetInfo, Entry, FrontPoint, Manifest, Record, Results
from fsopt.scoring.history import History, Step

RATES = ["accuracy", "balanced_accuracy", "positive_hit_rate", "negative_hit_rate"]


def front(rng, features):
    sizes = np.unique(rng.integers(1, len(features) + 1, 4)).tolist()
    searched, tested = np.sort(rng.uniform(0.6, 1, len(sizes))), rng.integers(10, 21, len(sizes)) / 20
    return [
        FrontPoint(size=size, features=list(features[:size]), search_score=own, score=score)
        for size, own, score in zip(sizes, searched, tested, strict=True)
    ]


def build(
    algorithms=("all_features", "bpso"),
    datasets=("sonar",),
    protocols=("nested",),
    *,
    folds=5,
    runs=1,
    rows=100,
    features=tuple("abcdef"),
    learners=("svm",),
    score=None,  # (dataset, algorithm, protocol, fold) -> every test score
    size=None,  # (dataset, algorithm) -> the subset's size
    fitness=0.99,
    settings=None,
    **manifest,
):
    rng = np.random.default_rng(0)
    entries, records = [], []
    for dataset, algorithm, protocol in ((d, a, p) for d in datasets for a in algorithms for p in protocols):
        name = "all_features" if algorithm in ("all_features", "svm") else "bpso"
        keys = [f"{len(entries):012}{job:012}" for job in range(folds * runs)]
        place = {"dataset": dataset, "algorithm": algorithm, "protocol": protocol}
        entries.append(
            Entry(
                **place,
                name=name,
                title=algorithm,
                kind="search",
                learners=list(learners),
                metric="accuracy",
                settings=settings or {"swarm_size": 10},
                jobs=keys,
            )
        )
        for job, key in enumerate(keys):
            fold, run = divmod(job, runs)
            count = size(dataset, algorithm) if size else rng.integers(1, 4)
            count = len(features) if name == "all_features" else count
            chosen = [features[i] for i in sorted(rng.permutation(len(features))[:count])]
            value = score(dataset, algorithm, protocol, fold) if score else rng.uniform(0.6, 0.9)
            history = History(
                steps=[Step(1, 0.5, 0.5, 4), Step(10 + fold, fitness, 0.95, len(chosen))],
                periods=[10, 20, 30],
                mean_sizes=[4, 3, 2],
                shares={feature: [0.5, 0.7, 0.9] for feature in features[:60]},
                front=[(1, 0.7), (3, 0.95)],
            )
            records.append(
                Record(
                    **place,
                    key=key,
                    repeat=0,
                    fold=fold,
                    run=run,
                    front=front(rng, features),
                    n_train=rows * 4 // 5,
                    n_test=rows // 5,
                    features=chosen,
                    params={"C": 1.5},
                    fitness=fitness,
                    search_score=0.95,
                    evaluations=30,
                    distinct_evaluations=25,
                    failed_evaluations=0,
                    seconds=0.5,
                    scores={learner: dict.fromkeys(RATES, value) for learner in learners},
                    history=history,
                )
            )
    infos = [
        DatasetInfo(
            label=label,
            title=label,
            source=label,
            rows=rows,
            features=list(features),
            target="class",
            task="classification",
            classes={"no": rows // 2, "yes": rows // 2},
            positive="yes",
            data_hash=f"data of {label}",
            folds_hash=f"{folds} folds",
            folds=folds,
            repeats=1,
            runs=runs,
        )
        for label in datasets
    ]
    fields = {"name": "test", "config": {"seed": 0}, "seed": 0, "tables": [], "published": None} | manifest
    return Results(Manifest(**fields, datasets=infos, entries=entries, versions={"fsopt": "0"}), records)


@pytest.fixture(scope="session")
def results():
    return build


@pytest.fixture
def plot():
    return Figure().add_subplot()


@pytest.fixture
def saved(tmp_path):
    """Saves results as a folder, and gives its path as text."""

    def save(results, name="run"):
        store.save_manifest(tmp_path / name, results.manifest)
        for record in results.records:
            store.save_record(tmp_path / name, record)
        return str(tmp_path / name)

    return save


@pytest.fixture
def pdflatex(tmp_path):
    """Compiles a document without packages and returns the log. Skips if LaTeX or the class is missing."""

    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=120
        )

    def compile_document(body, document_class="article"):
        if not shutil.which("pdflatex") or run("kpsewhich", f"{document_class}.cls").returncode:
            pytest.skip(f"needs pdflatex and {document_class}.cls")
        source = rf"\documentclass{{{document_class}}}\begin{{document}}{body}\end{{document}}"
        (tmp_path / "t.tex").write_text(source, encoding="utf-8")
        done = run("pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "t.tex")
        assert done.returncode == 0, done.stdout[-1000:]
        return done.stdout

    return compile_document


@pytest.fixture(scope="session")
def awkward():
    return [
        "<b>x</b>",
        "a_b & 50%",
        "$x$",
        "a|b",
        "../x",
        "=1+1",
        "最近三十天平均消费",
        "\x1b[31mred\nline",
        "_[a]*",
    ]
