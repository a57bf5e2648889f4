"""The field's protocols: one split, a given test file, runs, and cross-validation on all rows."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict, train_test_split
from sklearn.neighbors import KNeighborsClassifier

import fsopt
from fsopt.errors import InputError

SEARCH = {"algorithm": "bpso", "dataset": "table.csv", "max_evaluations": 40, "scale": "none"}


def run(**keys):
    return fsopt.run(SEARCH | keys, jobs=1)


def accuracy(train, test, features):
    return KNeighborsClassifier().fit(train[features], train["class"]).score(test[features], test["class"])


def test_one_split_is_scikit_learns_and_the_front_is_scored_on_its_test_rows(lab):
    (record,) = run(test_size=0.3, seed=5).records
    train, test = train_test_split(lab.table, test_size=0.3, stratify=lab.table["class"], random_state=5)
    assert (record.n_train, record.n_test) == (42, 18)
    assert record.scores["knn"]["accuracy"] == pytest.approx(accuracy(train, test, record.features))
    assert [point.score for point in record.front] == pytest.approx(
        [accuracy(train, test, point.features) for point in record.front]
    )
    assert (np.diff([(point.size, point.search_score) for point in record.front], axis=0) > 0).all()


def test_one_split_keeps_groups_whole_and_the_future_out(lab):
    lab.table.assign(ward=np.arange(60) % 12).to_csv("table.csv", index=False)
    config = "algorithm: anova\ndataset: table.csv\ntarget: class\ntest_size: 0.25\n"
    (by_group,), (by_time,) = (
        lab.plan(config + f"{key}: ward").folds["table"].tests.values() for key in ("group", "time")
    )
    assert np.bincount(by_group % 12).max() == 5 and len(set(by_group % 12)) == 3
    assert set(by_time % 12) == {9, 10, 11}


@pytest.mark.parametrize(("design", "splits"), [("test_size: 0.25", 1), ("folds: 3", 3)])
def test_splits_in_time_order_are_not_repeated(lab, design, splits):
    lab.table.assign(day=range(60)).to_csv("table.csv", index=False)
    config = f"algorithm: anova\ndataset: table.csv\ntarget: class\ntime: day\nrepeats: 4\n{design}"
    outer = lab.plan(config).folds["table"]
    assert len(outer.tests) == splits and "`runs`" in outer.notes[0]


def test_a_given_test_file_is_read_as_the_training_file_is(lab):
    train, test = lab.table[:40], lab.table[40:]
    train.to_csv("table.csv", index=False)
    test.iloc[:, ::-1].rename(columns=str.upper).to_csv("later.csv", index=False, sep=";")
    (record,) = run(dataset={"path": "table.csv", "test": "later.csv"}).records
    assert (record.n_train, record.n_test) == (40, 20)
    assert record.scores["knn"]["accuracy"] == pytest.approx(accuracy(train, test, record.features))
    test.assign(**{"class": "maybe"}).to_csv("later.csv", index=False)
    with pytest.raises(InputError, match="row 2, column 'class' holds a label"):
        run(test="later.csv")


def test_runs_search_anew_with_one_fitness_function(lab):
    results = run(test_size=0.3, runs=6, max_rows=30)
    assert [record.run for record in results.records] == list(range(6))
    assert len({str(record.history.steps) for record in results.records}) == 6
    scores = pd.DataFrame(
        [
            (json.dumps(point.features), point.search_score)
            for record in results.records
            for point in record.front
        ]
    )
    assert scores.duplicated(0).any() and scores.groupby(0)[1].nunique().max() == 1
    assert results.records[0].features == run(test_size=0.3, max_rows=30).records[0].features


def test_on_all_rows_the_result_is_the_search_s_own_score(lab):
    (record,) = run(protocol="all_rows", inner_folds="LOO", metrics=["f1"]).records
    X, y = lab.table[record.features], lab.table["class"]
    predicted = cross_val_predict(KNeighborsClassifier(), X, y, cv=LeaveOneOut())
    assert record.search_score == pytest.approx(record.scores["knn"]["accuracy"])
    assert record.search_score == pytest.approx((predicted == y).mean())
    assert record.scores["knn"]["f1"] == pytest.approx(f1_score(y, predicted, pos_label="yes"))


@pytest.mark.parametrize(("theirs", "ours"), [("population", "swarm_size"), ("generations", "iterations")])
def test_the_field_s_word_points_to_ours(lab, theirs, ours):
    with pytest.raises(InputError, match=f"calls it '{ours}'"):
        run(**{theirs: 10})


def write_splits(label, rows):
    pd.DataFrame(
        {"dataset": label, "repeat": 0, "fold": np.arange(rows) * 2 // rows, "row": range(rows)}
    ).to_csv("folds.csv", index=False)


def test_a_splits_file_is_used_as_given_unless_a_group_is_set(lab):
    pd.concat([lab.table] * 2).assign(ward=np.arange(120) % 61).to_csv("table.csv", index=False)
    write_splits("table", 120)
    given = run(splits="folds.csv", target="class", ignore="ward")
    assert [record.n_train for record in given.records] == [60, 60]
    assert "used as given" in " ".join(given.manifest.datasets[0].notes)


def test_one_table_s_splits_do_not_fit_another(lab):
    write_splits("wine", 178)
    with pytest.raises(InputError, match="no dataset 'vehicle'"):
        run(dataset=["wine", "vehicle"], splits="folds.csv")
    with pytest.raises(InputError, match="a table of 178 rows"):
        run(dataset="vehicle", splits="folds.csv")
    assert len(run(dataset={"name": "wine", "label": "renamed"}, splits="folds.csv").records) == 2
