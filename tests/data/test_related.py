"""Rows that belong together, and columns that give the target away."""

import numpy as np
import pandas as pd
import pytest

from fsopt.data.source import load

rng = np.random.default_rng(0)
PEOPLE = pd.DataFrame(rng.normal(size=(100, 4)).round(3), columns=list("abcd"))
PEOPLE["class"] = rng.integers(2, size=100)
THRICE = np.tile(np.arange(100), 3)
VISITS = PEOPLE.iloc[THRICE].assign(d=rng.normal(size=300))


@pytest.fixture
def loaded(read):
    return lambda table, **settings: read(table.to_csv(index=False), target="class", **settings)


def test_equal_rows_are_one_group_whatever_their_row_numbers(loaded):
    table = PEOPLE.iloc[THRICE].assign(id=range(300))
    data = loaded(table)
    assert data.groups.tolist() == THRICE.tolist()
    assert any("200 rows repeat" in note for note in data.notes)
    assert loaded(table, duplicates="split").groups is None


def test_rows_that_are_equal_by_chance_or_few_are_unrelated(loaded):
    answers = pd.DataFrame(rng.integers(2, size=(300, 7)), columns=[*"abcdef", "class"])
    assert loaded(answers).groups is None
    assert load({"name": "iris", "duplicates": "together"}).groups is None


def test_an_identifier_with_gaps_still_groups_the_other_rows(loaded):
    data = loaded(VISITS.assign(patient_id=np.r_[np.nan, np.nan, THRICE[2:]]))
    assert data.groups[2:].tolist() == THRICE[2:].tolist()
    assert len(set(data.groups)) == 102


@pytest.mark.parametrize("n_rows", [150, 300])
def test_subjects_are_found_under_any_name(loaded, n_rows):
    data = loaded(VISITS.assign(患者=[f"P{i:03}" for i in THRICE]).head(n_rows))
    assert data.groups.tolist() == THRICE[:n_rows].tolist()
    assert data.ignored == ("患者",)


def test_a_category_that_decides_the_target_stays_a_feature(loaded):
    town = rng.integers(25, size=300)
    table = pd.DataFrame({"a": rng.normal(size=300), "town": [f"T{i}" for i in town], "class": town % 2})
    data = loaded(table)
    assert data.names == ["a", "town"]
    assert data.groups is None


@pytest.mark.parametrize(
    ("name", "left_out"),
    [("Customer No.", True), ("account_number", True), ("Kundennummer", True), ("Reynolds number", False)],
)
def test_numbered_identifiers(loaded, name, left_out):
    data = loaded(PEOPLE.assign(**{name: rng.permutation(9000)[:100] + 10_000}))
    assert (name in data.ignored) == left_out


def test_a_column_known_for_only_some_of_one_class_is_left_out(loaded):
    known = rng.random(100) < 0.6
    reason = np.where(known & (PEOPLE["class"] == 1), "price", None)
    assert loaded(PEOPLE.assign(reason=reason, gappy=PEOPLE["a"].where(known))).ignored == ("reason",)


def test_a_target_that_drifts_with_a_date_is_pointed_out(loaded):
    table = PEOPLE.assign(day=pd.date_range("2024-01-01", periods=100))
    walk = table.assign(**{"class": np.arange(100) / 10 + PEOPLE["a"]}).sample(frac=1, random_state=0)
    assert any("`time: day`" in note for note in loaded(walk).notes)
    assert not loaded(table).notes + loaded(walk, time="day").notes


@pytest.mark.parametrize(("yes", "no"), [("ja", "nein"), ("да", "нет")])
def test_no_is_the_negative_class_in_other_languages(loaded, yes, no):
    data = loaded(PEOPLE.assign(**{"class": np.where(PEOPLE["class"], yes, no)}))
    assert data.classes[data.positive] == yes
