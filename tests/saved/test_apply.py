import hashlib
import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from fsopt import InputError, open_selection
from fsopt.algorithms.final_model import final_model
from fsopt.data.arrays import from_arrays
from fsopt.learners.calibration import learner_of
from fsopt.learners.registry import LEARNERS
from fsopt.report.inspection.estimate import Estimate
from fsopt.saved import model
from fsopt.saved.validation import validate
from fsopt.scoring.settings import Settings

STORED = Path(__file__).parent / "format_1"


@pytest.fixture
def new(customers, tmp_path):
    """Writes new rows, changed by a function, and gives the path."""

    def write(change=lambda table: table, **options):
        change(customers(150, seed=1)).to_csv(tmp_path / "new.csv", index=False, **options)
        return tmp_path / "new.csv"

    return write


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "copy")


def edit(folder, change):
    record = json.loads((folder / "selection.json").read_bytes())
    change(record)
    (folder / "selection.json").write_text(json.dumps(record))


def test_the_model_is_the_tuned_scikit_learn_pipeline(saved, customers):
    selection, train, test = open_selection(saved), customers(), customers(seed=1)
    numeric = make_pipeline(SimpleImputer(), StandardScaler())
    prepare = make_column_transformer((numeric, ["usage"]), (OneHotEncoder(), ["plan"]))
    oracle = make_pipeline(prepare, SVC(**selection.params)).fit(train, train["left"])
    assert selection.predict(test.iloc[:, ::-1]).tolist() == oracle.predict(test).tolist()
    kept = selection.transform(test)
    assert kept.equals(test[["plan", "usage"]])
    ranks = learner_of(selection.model).decision_function(selection.model[:-1].transform(kept))
    assert ranks == pytest.approx(oracle.decision_function(test))


def test_the_reduced_table_keeps_text_as_text(fsopt, saved, new, customers, tmp_path):
    path = new(lambda table: table.iloc[:, ::-1].rename(columns=str.upper))
    result = fsopt("apply", saved, path, "--with", "customer_id", "--out", tmp_path / "out.csv")
    table, expected = pd.read_csv(tmp_path / "out.csv"), customers(150, seed=1)
    assert table.columns.tolist() == ["CUSTOMER_ID", "PLAN", "USAGE", "LEFT"]
    assert table["PLAN"].tolist() == expected["plan"].replace("@pro", "'@pro").tolist()
    assert table["USAGE"].equals(expected["usage"]) and "No clear drop" in result.stdout


def test_predictions_stay_aligned_with_the_file(fsopt, saved, tmp_path):
    rows = "Export\nusage;plan;left\n3,5;free;\n\n-3,5;free;no\n;@pro;\n-4;gold;\n"
    (tmp_path / "new.csv").write_text(rows)
    result = fsopt("apply", saved, tmp_path / "new.csv", "--predict")
    table = pd.read_csv(io.StringIO(result.stdout), sep=";", decimal=",")
    assert table["row"].tolist() == [3, 5, 6, 7] and "gold" in result.stderr
    frame = pd.DataFrame({"usage": [3.5, -3.5, None, -4], "plan": ["free", "free", "@pro", None]})
    assert table["prediction"].tolist() == open_selection(saved).predict(frame).tolist()
    assert ((table["probability"] > 0.5) == (table["prediction"] == "yes")).all()


def test_nothing_is_overwritten_unasked(fsopt, saved, new, tmp_path):
    path, other = new(), tmp_path / "other.csv"
    before = path.read_bytes()
    other.write_text("mine")
    (tmp_path / "link.csv").symlink_to(path)
    for out in (path, tmp_path / "link.csv", saved / "folds.csv", tmp_path / "out.xlsx"):
        fsopt("apply", saved, path, "--out", out, "--force", code=2)
    assert "--force" in fsopt("apply", saved, path, "--out", other, code=2).stderr
    assert path.read_bytes() == before and other.read_text() == "mine"
    other.chmod(0o600)
    mode = other.stat().st_mode
    fsopt("apply", saved, path, "--out", other, "--force")
    assert len(pd.read_csv(other)) == 150 and other.stat().st_mode == mode


def test_control_characters_reach_a_file_but_not_the_terminal(fsopt, saved, new, tmp_path):
    arguments = ["apply", saved, new(lambda table: table.assign(age="\x1b]0;x\x07")), "--with", "age"]
    assert r"\x1b]0;x\x07," in fsopt(*arguments).stdout
    fsopt(*arguments, "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["age"][0] == "\x1b]0;x\x07"


@pytest.mark.parametrize(
    ("change", "code", "message"),
    [
        (lambda t: t.assign(usage=-t["usage"]), 1, "clear drop"),
        (lambda t: t.assign(left=t["left"].replace("yes", "gone")), 1, "not seen: gone"),
        (lambda t: t.assign(usage=None), 1, "no value that the model can use: usage"),
        (lambda t: t.assign(left=t["left"].str.upper()), 0, "No clear drop"),
        (lambda t: t.assign(usage=-t["usage"])[:4], 0, "10 rows or more"),
        (lambda t: t.assign(left=t["left"] == "yes"), 2, "no label is one that the model knows"),
        (lambda t: t.rename(columns={"usage": "usages"}), 2, "Did you mean 'usages'"),
    ],
)
def test_labels_are_compared_with_the_estimate(change, code, message, fsopt, saved, new):
    assert message in fsopt("apply", saved, new(change), code=code).stderr


def test_a_score_on_the_training_rows_is_called_flattering(fsopt, churn, saved):
    assert "flatters" in fsopt("apply", saved, churn[0] / "churn.xlsx").stderr


class Echo:
    """Predicts the one column."""

    def predict(self, X):
        return X.iloc[:, 0].to_numpy().astype(int)


def validated(saved, accuracy, n_rows, rng, share=0.5):
    """Validates a model whose estimate, from 1,000 rows, is about 0.8."""
    score = rng.binomial(1000, 0.8) / 1000
    scores = dict.fromkeys(["score", "all_features", "search_score"], score)
    selection, y = open_selection(saved), (np.arange(n_rows) < share * n_rows).astype(int)
    selection.model, differences = Echo(), {"guessing": (score - 0.53, score - 0.47)}
    selection.estimate = Estimate(
        metric="accuracy",
        low=score - 0.03,
        high=score + 0.03,
        differences=differences,
        folds=[],
        all_features_folds=[],
        fold_rows=200,
        **scores,
    )
    return validate(selection, from_arrays((y ^ (rng.random(n_rows) > accuracy))[:, None], y), None)


@pytest.mark.parametrize(
    ("accuracy", "n_rows", "alarms"), [(0.8, 15, (0, 1)), (0.8, 400, (0, 1)), (0.6, 400, (38, 40))]
)
def test_noise_is_no_drop_and_a_real_fall_is(accuracy, n_rows, alarms, saved):
    rng = np.random.default_rng(0)
    assert alarms[0] <= sum(validated(saved, accuracy, n_rows, rng).failed for _ in range(40)) <= alarms[1]


def test_a_score_that_guessing_now_reaches_fails(saved):
    check = validated(saved, 0.8, 2000, np.random.default_rng(0), share=0.8)
    assert check.failed and check.scores[0].guessing == pytest.approx(0.8)
    assert "not clearly better than guessing" in check.report()


def test_labels_give_auc_and_calibration_as_in_scikit_learn(fsopt, saved, new, customers):
    table, said = customers(150, seed=1), " ".join(fsopt("apply", saved, new()).stderr.split())
    y, proba = table["left"] == "yes", open_selection(saved).predict_proba(table)[:, 1]
    assert f"AUC on 150 labelled rows: {roc_auc_score(y, proba):.3f}" in said
    assert f"Brier score is {brier_score_loss(y, proba):.4f}" in said


def test_calibration_counts_rows_by_their_weights(saved, customers):
    selection, table = open_selection(saved), customers(150, seed=1)
    cells, y = selection.read(table), table["left"] == "yes"
    rows = replace(selection.labelled(cells, selection.rows(cells)[0])[0], weights=np.where(y, 1.0, 9.0))
    brier = brier_score_loss(y, selection.predict_proba(table)[:, 1], sample_weight=rows.weights)
    assert f"Brier score is {brier:.4f}" in validate(selection, rows, None).calibration


def test_a_narrow_range_of_the_target_is_no_drop_but_larger_errors_are(quick, fsopt):
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    table = pd.DataFrame({"x": x, "y": x + noise / 3})
    quick(table[:300], "learner=linear", "folds=5")
    table[300:].query("0 < x < 1").to_csv("narrow.csv", index=False)
    assert "No clear drop" in fsopt("apply", "selections/table", "narrow.csv").stderr
    table.assign(y=x + noise)[300:].to_csv("noisy.csv", index=False)
    assert "a clear drop" in fsopt("apply", "selections/table", "noisy.csv", code=1).stderr


def test_weights_and_groups_given_by_number_apply_to_new_tables(quick):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"w": rng.integers(1, 9, 90), "g": np.arange(90) % 15, "x": rng.normal(size=90)})
    table["y"] = table["x"] + rng.normal(size=90) > 0
    quick(table, "learner=logistic", "weight=1", "group=2")
    selection, reordered = open_selection("selections/table"), table.iloc[:, ::-1]
    cells, expected = selection.read(reordered), selection.predict_proba(table)
    np.testing.assert_allclose(selection.labelled(cells, selection.rows(cells)[0])[0].weights, table["w"])
    np.testing.assert_allclose(selection.refit(reordered).predict_proba(table), expected)


def test_true_in_a_file_matches_the_class_1(quick, fsopt, customers):
    table = customers().assign(left=lambda t: t["left"] == "yes")
    quick(table.astype({"left": int}), "learner=knn")
    table.to_csv("new.csv", index=False)
    assert "No clear drop" in fsopt("apply", "selections/table", "new.csv").stderr


def test_a_threshold_and_parquet(fsopt, saved, new, tmp_path):
    result = fsopt("apply", saved, new(), "--predict", "--threshold=0.99", "--out", tmp_path / "p.parquet")
    table = pd.read_parquet(tmp_path / "p.parquet")
    assert ((table["probability"] > 0.99) == (table["prediction"] == "yes")).all() and "0.99" in result.stderr
    assert "threshold" in fsopt("apply", saved, new(), "--predict", "--set=threshold=2", code=2).stderr


def test_a_frozen_feed_fails(fsopt, saved, new):
    frozen = new(lambda table: table.assign(usage=0.3, plan="free").drop(columns="left"))
    said = fsopt("apply", saved, frozen, "--predict", code=1).stderr
    assert all(f"{name!r} has one value" in said for name in ("usage", "plan"))


@pytest.mark.parametrize("name", LEARNERS)
def test_every_named_learner_can_be_saved(name, customers):
    table = customers(40)
    small = {"name": name, "n_estimators": 2} if name in ("forest", "catboost") else name
    for y in [table["left"], table["age"] / 7][: 1 + bool(LEARNERS[name].regressor)]:
        data = from_arrays(table[["plan", "usage"]], y)
        pipeline, _ = final_model(Settings(learner=small), data, np.ones(2, dtype=bool), {}, 0, named=True)
        assert model.dump(pipeline)[0] == ("model.npz" if name == "blend" else "model.skops")


def test_opening_a_folder_imports_nothing_that_it_names(fsopt, copy, new, churn, tmp_path, monkeypatch):
    (tmp_path / "canary.py").write_text("class SVC: pass")
    monkeypatch.syspath_prepend(tmp_path)
    with ZipFile(churn[0] / "saved/model.skops") as old, ZipFile(copy / "model.skops", "w") as changed:
        for name in old.namelist():
            changed.writestr(name, old.read(name).replace(b"sklearn.svm._classes", b"canary"))
    sha256 = hashlib.sha256((copy / "model.skops").read_bytes()).hexdigest()
    edit(copy, lambda r: r["model"].update(sha256=sha256, settings={"learner": {"class": "canary.SVC"}}))
    edit(copy, lambda r: r.update(algorithm="canary:run", settings={"learner": {"class": "canary.SVC"}}))
    assert "does not load" in fsopt("apply", copy, new(), "--predict", code=2).stderr
    assert "--trust" in fsopt("apply", copy, new(), "--refit", churn[0] / "churn.xlsx", code=2).stderr
    fsopt("diff", copy, copy)
    fsopt("report", copy)
    assert "canary" not in sys.modules


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: edit(folder, lambda r: r["model"]["probe_outputs"].reverse()), "no longer predicts"),
        (lambda folder: (folder / "model.skops").unlink(), "missing"),
        (lambda folder: (folder / "model.skops").write_bytes(b"PK"), "damaged"),
    ],
)
def test_a_lost_model_can_be_fitted_again(spoil, cause, fsopt, saved, copy, new, churn):
    spoil(copy)
    unlabelled = new(lambda table: table.drop(columns="left"))
    assert fsopt("apply", copy, unlabelled).stdout.startswith("plan,usage\n")
    message = fsopt("apply", copy, unlabelled, "--predict", code=2).stderr
    assert cause in message and "--refit" in message
    refitted = fsopt("apply", copy, unlabelled, "--predict", "--refit", churn[0] / "churn.xlsx")
    assert refitted.stdout == fsopt("apply", saved, unlabelled, "--predict").stdout


def test_a_model_that_reproduces_its_probe_rows_loads_under_any_version(saved, copy, customers):
    edit(copy, lambda record: record["versions"].update({"scikit-learn": "1.0.2"}))
    assert (open_selection(copy).predict(customers()) == open_selection(saved).predict(customers())).all()
    edit(copy, lambda record: record["model"].update(probe_rows=[]))  # as in format 1
    with pytest.raises(InputError, match=r"scikit-learn 1\.0\.2"):
        open_selection(copy).predict(customers())


def test_refit_does_not_read_the_other_columns(saved, customers):
    table = customers().assign(age=1e305, joined="01/02/2024")  # each of which stops `select`
    assert (open_selection(saved).refit(table).predict(table) == open_selection(saved).predict(table)).all()


def test_refit_leaves_the_other_columns_of_a_parquet_file_unread(saved, customers, tmp_path):
    customers().to_parquet(path := tmp_path / "t.parquet")
    with path.open("r+b") as file:
        file.seek(5)  # in the header of the first column's first page
        file.write(bytes(40))
    with pytest.raises(InputError, match="Cannot read"):
        open_selection(saved).predict(path)
    refitted = open_selection(saved).refit(path)
    assert (refitted.predict(customers()) == open_selection(saved).predict(customers())).all()


def test_predicting_with_the_default_model_imports_no_compiler():
    script = "import sys, fsopt.saved.output, fsopt.saved.validation; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_refit_takes_the_kept_columns_in_any_order(saved, new, customers):
    expected = open_selection(saved).refit(new()).predict(customers())
    reordered = open_selection(saved).refit(new(lambda table: table[["left", "usage", "plan"]]))
    assert reordered.predict(customers()).tolist() == expected.tolist()


def test_an_external_estimator_is_refitted_on_trust(quick, fsopt, customers):
    Path("own_bayes.py").write_text("from sklearn.naive_bayes import GaussianNB\nclass Own(GaussianNB): pass")
    assert "not saved" in quick(customers(), "learner={class: own_bayes.Own}").stdout
    result = fsopt("apply", "selections/table", "table.csv", "--predict", "--refit", "table.csv", "--trust")
    assert (pd.read_csv(io.StringIO(result.stdout))["prediction"] == customers()["left"]).mean() > 0.7


def test_a_stored_selection_of_format_1_still_opens_and_refits(customers, tmp_path):
    selection, test = open_selection(STORED), customers(seed=1)
    assert selection.features == ["plan", "usage"] and 0.85 < selection.estimate.score < 1
    customers().to_csv(tmp_path / "churn.csv", index=False)
    assert (selection.refit(tmp_path / "churn.csv").predict(test) == test["left"]).mean() > 0.85
    assert selection.model[-1].get_params().items() >= selection.params.items()
    assert selection.estimate.against_guessing == "better" and "Keep 2 of 4" in repr(selection)


def test_the_default_model_of_format_1_predicts_as_it_did_and_refits(fsopt, customers, tmp_path):
    folder = shutil.copytree(STORED.with_name("format_1_blend"), tmp_path / "old")
    selection, test = open_selection(folder), customers(seed=1)
    if sklearn.__version__.split(".")[:2] == selection.record.versions["scikit-learn"].split(".")[:2]:
        proba = selection.predict_proba(customers(4, seed=1))[:, 1]
        assert proba == pytest.approx([0.015524, 0.580702, 0.02537, 0.009704], abs=1e-6)
        with pytest.warns(UserWarning, match="'usage' is far outside"):
            selection.predict(test.assign(usage=test["usage"] + 100))
    assert (selection.refit(customers(60)).predict(test) == test["left"]).mean() > 0.85
    fsopt("report", folder)
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert all(
        part in page for part in ("Score against size", "Permutation importance", "(ROC)", "Probability that")
    )


def test_format_1_takes_a_new_category_as_missing_in_every_score(quick, customers):
    table = customers()
    table.loc[table.index[table["left"] == "yes"][::2], "plan"] = np.nan
    quick(table, "learner=logistic", "keep=plan")
    edit(Path("selections/table"), lambda record: record.update(format=1))
    selection, test = open_selection("selections/table"), customers(seed=1)
    test.loc[::3, "plan"] = "new"
    cells = selection.read(test)
    rows, _ = selection.labelled(cells, selection.rows(cells)[0])
    auc = next(score for score in validate(selection, rows, None).scores if score.metric == "roc_auc")
    proba = selection.predict_proba(test.replace("new", np.nan))[:, 1]
    assert auc.score == pytest.approx(roc_auc_score(test["left"], proba))


def test_labels_that_an_earlier_release_read_as_numbers_still_refit(quick, customers):
    table = customers().replace({"left": {"no": "007", "yes": "010"}})
    quick(table, "learner=knn")
    edit(Path("selections/table"), lambda record: record.update(classes=[7, 10]))
    table.loc[0, "left"] = "NA"
    table.to_csv("table.csv", index=False)
    predicted = open_selection("selections/table").refit("table.csv").predict(table)
    assert (predicted[1:] == table["left"][1:].astype(int)).mean() > 0.85


def test_a_regression_target_is_read_as_it_was_written_in_training(quick, fsopt):
    x = np.random.default_rng(0).uniform(0.2, 3, 80).round(3)
    table = pd.DataFrame({"x": x, "y": [f"{value:.3f} kg".replace(".", ",") for value in x * 1.1]})
    quick(table, "learner=linear", "include=x")
    table[x > 1].to_csv("new.csv", index=False)
    assert "rows: 1.000" in fsopt("apply", "selections/table", "new.csv").stderr
    table.assign(y=table["y"].str.replace("kg", "lb")).to_csv("new.csv", index=False)
    assert "in 'lb'" in fsopt("apply", "selections/table", "new.csv", code=2).stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record: record.update(format=3), "newer fsopt"),
        (lambda record: record.pop("estimate"), "damaged: estimate"),
        (lambda record: record["features"].pop(), "disagree"),
        (lambda record: record.clear(), "damaged or not"),
    ],
)
def test_a_record_that_cannot_be_read_says_why(change, message, copy):
    edit(copy, change)
    with pytest.raises(InputError, match=message):
        open_selection(copy)


def test_columns_without_a_header_never_shift(fsopt, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fsopt.saved.make.write_outputs", lambda *_: "")
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)).round(2), columns=list("abc"))
    table["y"] = np.where(table["b"] > 0, "yes", "no")

    def saved_as(name, table):
        table.to_csv(name, header=False, index=False)
        return name

    quickly = ["--algorithm=forward", "--set=folds=2", "--set=repeats=1", "--set=max_features=1", "--jobs=1"]
    fsopt("select", saved_as("first", table[list("yabc")]), "--target=1", "--out=A", *quickly)
    assert "no header" in fsopt("apply", "A", saved_as("new", table[list("abc")]), code=2).output

    fsopt("select", saved_as("last", table), "--out=B", *quickly)
    saved = open_selection("B")
    expected = saved.predict("last").tolist()
    assert saved.predict("new").tolist() == expected
    assert saved.transform(saved_as("gap", table.assign(b=None)))["column_2"].tolist() == [""] * 40
