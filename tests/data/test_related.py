"""Rows that belong together: subjects and copies."""

import numpy as np
import pandas as pd
import pytest

from fsopt.data.source import load
from fsopt.data.splits import cross_validation
from fsopt.errors import InputError
from tests.data.tables import noise, people, same_parts, shuffled, visits

TASKS = ["classification", "regression"]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("subjects", "each"), [(15, 20), (60, 6), (400, 2)])
@pytest.mark.parametrize("spell", [int, "P{}".format])
def test_subjects_are_found_under_any_name_and_order(roles, rng, task, subjects, each, spell):
    table, who = visits(rng, subjects, each, task)
    codes = rng.choice(9000, subjects, replace=False) + 1000
    table = shuffled(rng, table.assign(患者=[spell(code) for code in codes[who]]))
    data = roles(table)
    assert same_parts(data.groups, table["患者"])
    assert data.ignored == ("患者",)


def test_subjects_whose_target_varies_from_visit_to_visit(roles, rng):
    table, who = visits(rng, 50, 6, "regression")
    assert same_parts(roles(table.assign(code=who, y=table["y"] + rng.normal(size=300) / 2)).groups, who)


def test_subjects_numbered_class_by_class_beside_a_row_number(roles, rng):
    table, who = visits(rng, 60, 6)
    data = roles(table.assign(n=range(360), code=who, y=who // 30))
    assert same_parts(data.groups, who)
    assert (set(data.ignored), data.times) == ({"n", "code"}, None)


def test_a_subjects_own_measures_stay_features(roles, rng):
    table, who = visits(rng, 60, 6)
    table = table.assign(age=rng.integers(20, 80, 60)[who], income=rng.integers(10**5, size=60)[who])
    assert roles(table.assign(code=who)).ignored == ("code",)
    assert not roles(table.drop(columns="income").assign(weight=rng.normal(70, 9, 60)[who])).ignored


def test_a_named_subject_wins_over_a_measurement_that_repeats(roles, rng):
    table, who = visits(rng, 40, 12, "regression")
    table = table.assign(**{"subject#": who}, minutes=rng.permutation(9000)[np.arange(480) // 3])
    data = roles(table.assign(y=table["y"] + rng.normal(size=160).repeat(3) / 20))
    assert (data.split, data.split_by, data.ignored) == ("groups", ("subject#",), ("subject#",))


def test_a_crossed_identifier_does_not_make_one_giant_group(roles, rng):
    table, who = visits(rng, 60, 6)
    data = roles(
        table.assign(doctor_id=rng.integers(30, size=360), patient_id=who)[
            ["doctor_id", "patient_id", *table]
        ]
    )
    assert same_parts(data.groups, who)
    assert data.ignored == ("patient_id",)


def test_of_nested_identifiers_the_outer_one_groups(roles, rng):
    table, who = visits(rng, 120, 3)
    assert same_parts(roles(table.assign(patient_id=who, family_id=who // 3)).groups, who // 3)


def test_a_given_group_stands_but_subjects_still_stay_together(roles, rng):
    table, who = visits(rng, 120, 4)
    assert same_parts(roles(table.assign(who=who, ward_id=who // 4), group="who").groups, who)
    assert same_parts(roles(table.assign(who=who, stay=np.arange(480) // 2), group="stay").groups, who)


def test_an_identifier_with_gaps_still_groups_the_other_rows(roles, rng):
    table, who = visits(rng, 100, 3)
    assert same_parts(
        roles(table.assign(patient_id=np.r_[np.nan, np.nan, who[2:]])).groups, [-1, -2, *who[2:]]
    )


@pytest.mark.parametrize("key", ["include", "categorical"])
def test_the_user_can_decline_an_identifier(roles, rng, key):
    table, who = visits(rng, 60, 6)
    data = roles(table.assign(code=who), **{key: ["code"]})
    assert data.groups is None
    assert "code" in data.names


def real_features(rng, n=600):
    level, table = rng.integers(40, size=n), noise(rng, n)
    effect, error = rng.normal(size=40)[level], rng.normal(size=n) / 4
    place = {name: rng.normal(size=40)[level] + rng.normal(size=n) / 20 for name in ("north", "east")}
    return {
        "store": table.assign(store=level, area=rng.normal(size=40)[level], y=effect + table["a"] + error),
        "postcode": table[["a"]].assign(postcode=[f"N{k}" for k in level], **place, y=effect + error),
        "town": table.assign(town=[f"T{k}" for k in level], y=np.where(table["a"] > 9, 0, level % 2)),
        "dose": table.add(level, axis=0).assign(dose=level, y=level > 20),
        "year": table.assign(year=1980 + level, y=level / 10 + error).sort_values("year"),
        "NO": table.assign(NO=level, y=level / 10 + error),
        "pipe_ID": table.assign(pipe_ID=level, y=level / 10 + error),
    }


@pytest.mark.parametrize("name", ["store", "postcode", "town", "dose", "year", "NO", "pipe_ID"])
def test_categories_and_quantities_that_repeat_stay_features(roles, rng, name):
    data = roles(real_features(rng)[name])
    assert (data.ignored, data.groups, data.times) == ((), None, None)


def test_equal_rows_are_one_group_whatever_their_row_numbers(roles, rng):
    rows = np.tile(np.arange(100), 3)
    table = people(rng, 100).assign(income=rng.integers(10**5, size=100)).iloc[rows].assign(id=range(300))
    data = roles(table)
    assert (data.groups.tolist(), data.ignored) == (rows.tolist(), ("id",))
    assert any("200 of the rows repeat" in note for note in data.notes)
    assert roles(table.drop(columns="income"), duplicates="split").groups is None


def test_a_named_subject_whose_rows_are_all_equal_is_no_feature(roles, rng):
    data = roles(people(rng, 50).assign(patient_id=range(50)).iloc[np.arange(150) % 50])
    assert data.split_by == data.ignored == ("patient_id",)


def test_a_few_copies_count_if_they_make_up_a_rare_class(roles, rng):
    table = noise(rng, 1000).assign(y=np.arange(1000) < 7)
    rare, common = (np.r_[np.arange(1000), np.tile(rows, 2)] for rows in (np.arange(7), np.arange(7, 14)))
    assert roles(table.iloc[rare]).groups.tolist() == rare.tolist()
    assert roles(table.iloc[common]).groups is None


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("stamps", [["exported"], ["batch"], ["exported", "file", "batch"]])
@pytest.mark.parametrize("width", [4, 30])
def test_copies_that_differ_in_a_stamp(roles, rng, task, stamps, width):
    rows, second = np.tile(np.arange(150), 2), np.arange(300) >= 150
    values = {"exported": np.where(second, "2024-06-01", "2024-05-01"), "file": np.where(second, "b", "a")}
    values["batch"] = 7 + second
    table = (
        people(rng, 150, task, width).round(1).iloc[rows].assign(**{name: values[name] for name in stamps})
    )
    data = roles(table)
    assert (data.groups[:150] == data.groups[150:]).all() and len(set(data.groups)) > 130
    assert not data.ignored and "nearly repeat" in data.notes[0]


def test_rows_that_are_equal_by_chance_are_unrelated_unless_asked(roles, rng):
    answers = rng.integers(2, size=(400, 8))
    table = pd.DataFrame(answers).add_prefix("q").assign(y=answers.sum(axis=1) > 4)
    assert roles(table).groups is None
    assert same_parts(roles(table, duplicates="together").groups, [row.tobytes() for row in answers])


def test_duplicates_in_a_survey_are_found_among_rows_that_are_equal_by_chance(roles, rng):
    table = pd.DataFrame(rng.integers(4, size=(600, 6))).add_prefix("q").assign(y=rng.integers(2, size=600))
    assert roles(table.iloc[rng.permutation(np.r_[0:600, 0:300])]).split == "groups"


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("originals", "copies"), [(150, 2), (15, 70)])
def test_jittered_copies_stay_together(roles, rng, task, originals, copies):
    rows = rng.permutation(np.arange(originals).repeat(copies))
    table = people(rng, originals, task, width=12).iloc[rows]
    table.iloc[:, :12] += rng.normal(size=(len(rows), 12)) / 20
    assert same_parts(roles(table).groups, rows)
    assert roles(table, duplicates="split").groups is None


def test_jittered_copies_stay_together_where_their_clusters_overlap(roles, rng):
    rows = rng.permutation(np.arange(150).repeat(5))
    table = people(rng, 150, width=4).iloc[rows]
    table.iloc[:, :4] += rng.normal(size=(750, 4)) / 10
    assert (pd.Series(roles(table).groups).groupby(rows).nunique() == 1).mean() > 0.8


def test_tight_classes_are_no_duplicates(roles, rng):
    y = rng.permutation(np.arange(120) % 12)
    assert (
        roles((noise(rng, 120) / 50 + rng.normal(size=(12, 5))[y]).assign(y=y), task="classification").groups
        is None
    )


@pytest.mark.parametrize(("width", "decimals"), [(4, 9), (40, 9), (10, 1), (40, 1)])
def test_rows_that_were_interpolated_stop_and_name_the_cause(roles, rng, width, decimals):
    table = noise(rng, 240, width).assign(y=np.where(np.arange(240) < 40, "rare", "common"))
    rare, ends = table.iloc[:40, :width].to_numpy(), rng.integers(40, size=160)
    nearest = np.square(rare[:, None] - rare).sum(axis=2).argsort(axis=1)[ends, rng.integers(1, 6, 160)]
    made = rare[ends] + rng.random((160, 1)) * (rare[nearest] - rare[ends])
    table = pd.concat([table, pd.DataFrame(made, columns=table.columns[:width]).assign(y="rare")])
    table = table.round(decimals)
    with pytest.raises(InputError, match=r"class rare .* oversampled.*`duplicates: split`"):
        roles(table)
    assert roles(table, duplicates="split").n_rows == 400


@pytest.mark.parametrize("key", ["group", "time"])
def test_duplicates_together_holds_beside_a_group_or_a_time(roles, rng, key):
    rows = rng.permutation(np.r_[np.arange(200), np.arange(30)])
    data = roles(
        people(rng, 200).iloc[rows].assign(k=np.arange(230) // 2), duplicates="together", **{key: "k"}
    )
    for train, test in cross_validation(data, 5, seed=0):
        assert len(train) and not set(rows[train]) & set(rows[test])
        assert not set(train // 2) & set(test // 2)


def test_copies_that_tie_all_groups_into_one_are_refused(roles, rng):
    with pytest.raises(InputError, match="`duplicates: split`"):
        roles(people(rng, 50).iloc[np.tile(np.arange(50), 2)].assign(site=np.arange(100) // 50), group="site")


def test_bundled_sets_are_split_as_published_unless_asked():
    assert load("iris").groups is None
    assert len(set(load({"name": "iris", "duplicates": "together"}).groups)) == 149


@pytest.mark.parametrize(
    ("name", "left_out"),
    [("Customer No.", True), ("account_number", True), ("Kundennummer", True), ("Reynolds number", False)],
)
def test_numbered_identifiers(roles, rng, name, left_out):
    data = roles(people(rng, 100).assign(**{name: rng.permutation(9000)[:100] + 10_000}))
    assert (name in data.ignored) == left_out


@pytest.mark.parametrize(("yes", "no"), [("ja", "nein"), ("да", "нет"), ("阳性", "阴性")])
def test_no_is_the_negative_class_in_other_languages(roles, rng, yes, no):
    data = roles(noise(rng, 100).assign(y=rng.choice([yes, no], 100)))
    assert data.classes[data.positive] == yes


def test_a_few_named_subjects_stay_together_if_each_has_one_target(roles, rng):
    table, who = visits(rng, 6, 30)
    assert same_parts(roles(table.assign(SUBJID=who + 100)).groups, who)
    assert roles(table.assign(customer=who, y=rng.integers(2, size=180))).groups is None
