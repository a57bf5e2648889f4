"""Labels come back as typed, and the positive class is the one that users mean."""

import numpy as np
import pandas as pd
import pytest

from fsopt.data.arrays import from_arrays
from fsopt.errors import InputError


@pytest.fixture
def labelled(read):
    def labelled(labels, **settings):
        values = np.random.default_rng(0).normal(size=len(labels)).round(3)
        rows = "".join(f"{value},{label}\n" for value, label in zip(values, labels, strict=True))
        return read(f"a,kind\n{rows}", target="kind", **settings)

    return labelled


@pytest.mark.parametrize("labels", [["007", "010", "020"], ["3.1", "3.10", "3.9"], ["1.0", "1.2", "1.20"]])
@pytest.mark.parametrize("task", [None, "classification"])
def test_labels_come_back_as_typed(labelled, labels, task):
    assert labelled(labels * 8, task=task).labels.tolist() == labels * 8


def test_a_regression_target_may_be_spelled_in_two_ways(labelled):
    assert labelled([*(f"{i / 8}" for i in range(40)), "2.50", "2.50", "2.5"]).task == "regression"
    assert labelled(["3.1", "3.10", "3.9"] * 8, task="regression").y[:3].tolist() == [3.1, 3.1, 3.9]


@pytest.mark.parametrize("labels", [["EMEA", "APAC"] * 20 + ["NA"], ["Europe", "NA", "Asia"] * 9])
def test_na_that_may_be_a_class_is_asked_about(labelled, labels):
    with pytest.raises(InputError, match=r"not_missing: \['NA'\].*missing: \['NA'\]"):
        labelled(labels)
    assert labelled(labels, not_missing="NA").labels.tolist() == labels
    assert labelled(labels, missing="NA").n_classes == 2


@pytest.mark.parametrize(
    "labels",
    [["YES", "NO", "NA"] * 9, ["cat", "dog"] * 20 + ["NA"], ["EU", "US", "N/A"] * 9, [1, 2, "NA"] * 9],
)
def test_na_is_otherwise_no_label(labelled, labels):
    assert labelled(labels).n_classes == 2


@pytest.mark.parametrize(
    "labels", [["few", "many"] * 40 + ["0"] * 2, ["2+", "4+"] * 40 + ["1"], ["a", "b", "7"]]
)
def test_numbers_may_be_classes_among_words(labelled, labels):
    assert labelled(labels).labels.tolist() == labels


@pytest.mark.parametrize(
    ("no", "yes"),
    [("N", "Y"), (-1, 1), ("tested_negative", "tested_positive"), ("nein", "ja"), ("non", "oui")],
)
def test_the_yes_of_a_pair_is_positive_however_common(labelled, no, yes):
    dataset = labelled([no] * 8 + [yes] * 20)
    assert dataset.classes[dataset.positive] == yes


def test_many_numbered_classes_of_one_size_are_no_regression_target(labelled):
    people = np.repeat(np.arange(1, 41), 4)
    assert from_arrays(np.eye(160), people).n_classes == 40
    assert from_arrays(np.eye(159), people[1:]).task == "regression"
    with pytest.raises(InputError, match="classes or a regression target"):
        labelled(people)


@pytest.mark.parametrize("pair", [("fraud", "legit"), ("M", "F"), (2, 4)])
@pytest.mark.parametrize("rare", [0, 1])
def test_the_rarer_class_is_positive(labelled, pair, rare):
    labels = [pair[rare]] * 8 + [pair[1 - rare]] * 20
    for dataset in (labelled(labels), from_arrays(np.eye(28), labels)):
        assert dataset.classes[dataset.positive] == pair[rare]


def test_frames_keep_codes_and_refuse_extreme_numbers():
    frame, labels = (
        pd.DataFrame({"zip": ["02134", "94117", "60601"] * 4, "a": np.sin(range(12))}),
        ["07", "7"] * 6,
    )
    dataset = from_arrays(frame, labels)
    assert (dataset.features[0].categories[0], dataset.labels.tolist()) == ("02134", labels)
    for size in (1e300, 1e-300):
        with pytest.raises(InputError, match="column 'a' reaches"):
            from_arrays(frame[["a"]] * size, labels)
        with pytest.raises(InputError, match="y reaches"):
            from_arrays(frame, np.cos(range(12)) * size, task="regression")
