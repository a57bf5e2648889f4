"""The saved model: its probabilities, other libraries' boosters, and fitting it again."""

import hashlib
import io
import json
import shlex
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder
from skops.io import get_untrusted_types

from fsopt import InputError, open_selection, select
from fsopt.cli import shell_quote

QUICKLY = {"algorithm": "anova", "max_features": 2, "folds": 2, "repeats": 1, "inner_folds": 2, "jobs": 1}


def predicted(fsopt, *arguments):
    result = fsopt(*(arguments or ("apply", "selections/table", "table.csv", "--predict")))
    return pd.read_csv(io.StringIO(result.stdout)), " ".join(result.stderr.split())


def next_command(result):
    return [word.replace("NEW_FILE", "table.csv") for word in shlex.split(result.stdout.splitlines()[-1])[1:]]


@pytest.mark.parametrize("labels", [("no", "yes"), ("b", "a")])
def test_the_threshold_is_stated_and_decides_the_labels(labels, quick, fsopt, customers):
    table = customers(400)
    table["left"] = np.where(table["usage"] + table["age"] / 60 > 2.2, labels[1], labels[0])
    said = " ".join(quick(table, "learner=logistic").stdout.split())
    selection, (found, notices) = open_selection("selections/table"), predicted(fsopt)
    assert all(
        f"'{labels[1]}' where its probability is above the threshold of {selection.threshold:.4g}" in text
        for text in (said, notices)
    )
    assert selection.threshold < 0.3
    assert ((found["probability"] > selection.record.threshold) == (found["prediction"] == labels[1])).all()
    assert selection.predict_proba(table)[:, selection.record.positive] == pytest.approx(found["probability"])
    assert not any("fsopt" in name for name in get_untrusted_types(file="selections/table/model.skops"))


@pytest.mark.parametrize("cuts", [(-0.4, 0.4), (0.8, 1.4)])
def test_more_classes_get_a_column_each(cuts, quick, fsopt, customers):
    table = customers()
    table["left"] = np.array(["a", "b", "c"])[np.digitize(table["usage"].fillna(0), cuts)]
    quick(table, "learner=svm")
    (found, notices), thresholds = predicted(fsopt), open_selection("selections/table").threshold
    chances = found[["probability_a", "probability_b", "probability_c"]]
    assert chances.sum(axis=1).tolist() == pytest.approx([1] * len(table))
    assert ((chances / thresholds).idxmax(axis=1) == "probability_" + found["prediction"]).all()
    assert "multiple of its threshold" in notices


@pytest.mark.parametrize("keys", [["group=age"], ["time=joined"], ["weight=age", "duplicates=together"]])
def test_refit_calibrates_on_the_same_splits(keys, quick, fsopt, customers):
    quick(customers(), "learner=logistic", "algorithm=all_features", *keys)
    again, _ = predicted(fsopt, "apply", "selections/table", "table.csv", "--predict", "--refit", "table.csv")
    assert again.equals(predicted(fsopt)[0])


@pytest.mark.parametrize(
    "learner",
    [
        "{name: lightgbm, n_estimators: 10, n_jobs: 4, monotone_constraints: [0, 0, 0, 1]}",
        "{class: lightgbm.LGBMClassifier, n_estimators: 10}",
        "{name: xgboost, n_estimators: 10, early_stopping_rounds: 2}",
        "{class: catboost.CatBoostClassifier, iterations: 10, depth: 2, cat_features: [age]}",
    ],
)
def test_boosters_are_saved_and_predict(learner, quick, fsopt, customers, capfd):
    table = customers().rename(columns={"usage": "usage [GB], net"})
    command = next_command(quick(table, f"learner={learner}", "algorithm=anova"))
    found, _ = predicted(fsopt, *command)
    assert "--refit" not in command and (found["prediction"] == table["left"]).mean() > 0.8
    assert predicted(fsopt, *command, "--refit", "table.csv", "--trust")[0].equals(found)
    assert {path.name for path in Path().iterdir()} == {"selections", "table.csv"} and capfd.readouterr() == (
        "",
        "",
    )


def test_a_missing_booster_is_named(quick, customers, monkeypatch):
    monkeypatch.setattr("fsopt.learners.spec.find_spec", lambda package: None)
    assert "pip install lightgbm" in quick(customers(), "learner=lightgbm", code=2).stderr


def test_the_next_command_works_when_the_model_is_not_saved(quick, fsopt, customers):
    Path("own_tree.py").write_text("from sklearn.tree import ExtraTreeClassifier as T\nclass Own(T): pass")
    result = quick(customers(), "learner={class: own_tree.Own}", options=["--out=-it's $HOME"])
    assert (predicted(fsopt, *next_command(result))[0]["prediction"] == customers()["left"]).mean() > 0.9


@pytest.mark.parametrize(
    ("path", "word"),
    [
        (r"selections\churn", r"selections\churn"),
        (r"my data\a&b", r'"my data\a&b"'),
        ("it's $1", "'it''s $1'"),
    ],
)
def test_paths_are_quoted_for_windows(path, word):
    assert shell_quote(path, windows=True) == word


def encoded(*steps):
    numbers = make_pipeline(SimpleImputer(strategy="median"), MinMaxScaler((-1, 1)))
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["plan"]), remainder=numbers)
    return make_pipeline(columns, *steps)


@pytest.mark.parametrize(
    "learner",
    [
        LogisticRegression(C=0.01, class_weight={0: 1, 1: 5}),
        encoded(LogisticRegression(C=0.1)),
        LGBMClassifier(n_estimators=3, max_bin=7),
    ],
)
def test_an_estimator_is_recorded_so_that_refit_gives_the_same_model(
    learner, customers, tmp_path, monkeypatch
):
    monkeypatch.setattr("fsopt.saved.make.write_outputs", lambda *_: "")
    table = customers().assign(left=lambda t: (t["left"] == "yes").astype(int))
    expected = select(table, "left", tmp_path / "s", learner=learner, **QUICKLY).predict_proba(table)
    assert (open_selection(tmp_path / "s").predict_proba(table) == expected).all()
    assert (open_selection(tmp_path / "s").refit(table, trust=True).predict_proba(table) == expected).all()


def test_refit_keeps_the_calibration_that_allows_for_the_selection():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 200))).add_prefix("x").assign(y=["no", "yes"] * 30)
    made = select(table, "y", learner="logistic", algorithm="anova", size=5, folds=2, jobs=1)
    expected = made.predict_proba(table)
    assert made.record.model.max_slope is not None
    assert made.refit(table).predict_proba(table) == pytest.approx(expected)


def test_an_estimator_that_cannot_be_recorded_says_so(customers, tmp_path, monkeypatch):
    monkeypatch.setattr("fsopt.saved.make.write_outputs", lambda *_: "")
    table, learner = customers(), encoded(FunctionTransformer(lambda X: X * 2), LogisticRegression())
    made = select(table, "left", tmp_path / "s", learner=learner, **QUICKLY)
    assert any("cannot describe" in note for note in made.record.notes)
    with pytest.raises(InputError, match="learner="):
        open_selection(tmp_path / "s").refit(table, trust=True)
    again = open_selection(tmp_path / "s").refit(table, learner=learner)
    assert (again.predict_proba(table) == made.predict_proba(table)).all()


def test_the_default_model_is_arrays_that_hold_no_cell_or_rare_category(customers, tmp_path):
    table = customers().assign(usage=lambda t: t["usage"] + np.random.default_rng(0).random(200) / 1000)
    table.loc[:3, "plan"] = "Q87Z"
    made = select(table, "left", tmp_path / "s", keep=["plan", "usage"], folds=2, repeats=1, jobs=1)
    assert (open_selection(tmp_path / "s").predict_proba(table) == made.predict_proba(table)).all()
    assert open_selection(tmp_path / "s").refit(table).predict_proba(table) == pytest.approx(
        made.predict_proba(table)
    )
    content = b"".join(array.tobytes() for array in np.load(tmp_path / "s/model.npz").values())
    content += b"".join(path.read_bytes() for path in (tmp_path / "s").rglob("*.*"))
    cells = [
        form for x in table["usage"].dropna() for form in (np.float64(x).tobytes(), f"{x:.9f}"[:-1].encode())
    ]
    assert not any(form in content for form in [*cells, b"Q87Z", "Q87Z".encode("utf-32-le")])


def test_another_learner_still_gets_a_rare_category(tmp_path, monkeypatch):
    monkeypatch.setattr("fsopt.saved.make.write_outputs", lambda *_: "")
    table = pd.DataFrame({"kind": ["rare"] * 3 + ["a", "b"] * 30, "x": np.random.default_rng(0).random(63)})
    table["y"] = table["x"] + 2 * (table["kind"] == "rare")
    select(
        table, "y", tmp_path / "s", learner="tree", outliers="keep", **QUICKLY | {"algorithm": "all_features"}
    )
    saved = open_selection(tmp_path / "s")
    assert saved.record.columns[0].categories == ("a", "b") and saved.predict(table)[:3].min() > 1


def test_classes_that_have_moved_since_an_earlier_release_load(quick, customers):
    quick(customers(), "learner={name: xgboost, n_estimators: 2}", "algorithm=anova")
    folder, expected = Path("selections/table"), open_selection("selections/table").predict(customers())
    with (
        ZipFile(io.BytesIO((folder / "model.skops").read_bytes())) as new,
        ZipFile(folder / "model.skops", "w") as old,
    ):
        assert b"learners.external." in new.read("schema.json")
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"learners.external.", b"learners.own."))
    record = json.loads((folder / "selection.json").read_bytes())
    record["model"]["sha256"] = hashlib.sha256((folder / "model.skops").read_bytes()).hexdigest()
    (folder / "selection.json").write_text(json.dumps(record))
    assert (open_selection(folder).predict(customers()) == expected).all()


def test_several_targets_are_refused_by_name(customers):
    with pytest.raises(InputError, match="several targets nor a survival target"):
        select(customers(), ["left", "age"])
