"""Decide which columns are features, which rows stay together, and whether the rows are in time order.

Every table comes through `assign_roles`, from a file or from memory.
"""

import itertools
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fsopt.data.columns import read_column, read_ordered_column, resolve_case
from fsopt.data.dataset import Dataset
from fsopt.data.roles.copies import equal_rows, find_copies
from fsopt.data.roles.drift import find_drift
from fsopt.data.roles.identifiers import find_identifiers
from fsopt.data.roles.leaks import placeholders, separates, target_copies
from fsopt.data.roles.subjects import LARGEST_GROUP, adds_to, find_subjects, is_label
from fsopt.data.table import RawTable, format_list
from fsopt.errors import InputError

Duplicates = Literal["together", "split"]

_REPEATS = "looks like an identifier that repeats"


@dataclass(frozen=True)
class RoleOptions:
    """What the user has said about a table, beyond the groups and times that its `Dataset` holds."""

    include: frozenset[str] = frozenset()  # features, whatever they look like
    categorical: frozenset[str] = frozenset()  # features, unless they copy the target
    index: frozenset[str] = frozenset()  # no features, though they may group or order the rows
    duplicates: Duplicates | None = None
    no_time: bool = False  # `time: none`
    fixed_splits: bool = False  # the splits are given or published, so no groups or times are inferred
    passed_as_features: bool = (
        False  # the columns were passed as features, so a doubt about one is only named
    )
    first_column_unnamed: bool = False  # the first feature is the file's first column, and has no name


def is_time_disabled(table: RawTable, time: object) -> bool:
    """Whether the key `time` says that there is none."""
    return isinstance(time, str) and time.lower() == "none" and time not in table.names


def role_values(table: RawTable, i: int | None, key: str, rows: np.ndarray) -> np.ndarray | None:
    """The masked rows of column `i`, if one is given as `group`, `time` or `weight`."""
    if i is None:
        return None
    column = read_column(table, i, "categorical") if key == "group" else read_ordered_column(table, i)
    name, kind = column.feature.name, column.feature.kind
    if key == "time" and kind == "categorical":
        raise InputError(
            f"{table.place}: `time` needs dates or numbers, but {name!r} holds "
            f"{format_list(column.feature.categories, 3)}."
        )
    if key == "weight" and kind != "numeric":
        held = format_list(column.feature.categories, 3) or "dates"
        raise InputError(f"{table.place}: `weight` needs numbers, but {name!r} holds {held}.")
    if (absent := np.isnan(column.values) & rows).any():
        row = int(absent.argmax())
        raise InputError(
            f"{table.cell_place(row, i)} is empty, but `{key}` needs a value in every row. "
            f"Fill it in, or leave the row out (in a file, `skip_rows: [{table.row_numbers[row]}]`)."
        )
    if key == "group":
        return resolve_case(table, column, [], labels=True).values[rows]
    if key == "weight":
        if (negative := (column.values < 0) & rows).any():
            row = int(negative.argmax())
            raise InputError(
                f"{table.cell_place(row, i)} is {column.values[row]:g}, but a weight must be 0 or more."
            )
        if not column.values[rows].any():
            raise InputError(f"{table.place}: every weight in {name!r} is zero, so no row would count.")
        weights = column.values[rows]
        return weights / weights.mean()  # a learner's penalty would otherwise depend on their unit
    return column.values[rows]


def assign_roles(data: Dataset, wishes: RoleOptions, place: str) -> Dataset:
    """The dataset without the columns that would flatter a model, and with its groups, times and notes."""
    roles = _Roles(data, wishes, place)
    roles.leave_out_empty_columns()
    counters = find_identifiers(data, wishes.first_column_unnamed)
    counters |= {j: "is the table's index" for j, name in enumerate(data.names) if name in wishes.index}
    copies = target_copies(data)
    spoilers = [j for j in copies if j not in counters]
    roles.group_copies(without=[*counters, *copies])
    roles.group_subjects(without=spoilers)
    # A counter, or a date with which the target only grows, may be time. So these are left out last.
    roles.order_in_time(without=[j for j in spoilers if data.features[j].kind != "date"])
    for j, reason in counters.items():
        if j != roles.quantity or data.names[j] in wishes.index:
            roles.leave_out(j, reason, asked=roles.asked(j))
    for j, reason in copies.items():
        if j in spoilers or j == roles.quantity:
            roles.settle_copy(j, reason)
    return roles.result()


@dataclass
class _Roles:
    """The decisions so far."""

    data: Dataset  # with every column, and the groups and times as they stand
    wishes: RoleOptions
    place: str
    notes: list[str] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)
    subjects_grouped: bool = False
    quantity: int | None = (
        None  # a column that the target follows, and that stays though it may count the rows
    )

    def __post_init__(self) -> None:
        self.keep = np.ones(self.data.n_features, dtype=bool)
        self.group_given = self.data.groups is not None
        self.related = self.data.groups  # all rows known to belong together, even if they are to be split

    def asked(self, j: int) -> bool:
        """Whether the user has made column `j` a feature."""
        return self.data.names[j] in self.wishes.include or self.data.names[j] in self.wishes.categorical

    def features(self, without: list[int]) -> np.ndarray:
        """The mask of the columns that are still features, but for those at `without`."""
        mask = self.keep.copy()
        mask[without] = False
        return mask

    def leave_out(self, j: int, reason: str, *, asked: bool) -> None:
        """Leave a column out and say why, unless the user `asked` for it."""
        name = self.data.names[j]
        if self.keep[j]:
            outcome = "kept as you asked" if asked else f"left out; `include: [{name!r}]` keeps it"
            self.notes.append(f"{name!r} {reason}, and is {outcome}.")
            self.keep[j] = asked

    def settle_copy(self, j: int, reason: str) -> None:
        """Leave out a copy of the target, or else name it as a leak."""
        name = self.data.names[j]
        if self.wishes.passed_as_features and self.keep[j]:
            self.notes.append(f"{name!r} {reason}; `ignore: [{name!r}]` leaves it out.")
        else:
            self.leave_out(j, reason, asked=name in self.wishes.include)
        if self.keep[j]:
            self.leaks.append(name)

    def leave_out_empty_columns(self) -> None:
        self.keep = ~np.isnan(np.fmax.reduce(self.data.X))
        self.keep |= np.array([name in self.wishes.include for name in self.data.names], dtype=bool)
        if not self.keep.all():
            names = (self.data.names[j] for j in np.flatnonzero(~self.keep))
            self.notes.append(f"Empty columns are left out: {format_list(names)}.")

    def group_copies(self, without: list[int]) -> None:
        """Keep rows together that are equal in the features, those at `without` apart."""
        always, compared = self.wishes.duplicates == "together", self.features(without)
        if not compared.any():
            return
        copies = find_copies(self.data, compared) or (equal_rows(self.data, compared) if always else None)
        if copies is None or not copies.count:
            return
        self.related = groups = _joined(self.data.groups, copies.groups)
        if self.wishes.duplicates == "split" or (self.wishes.fixed_splits and not always):
            return
        found = (
            f"{copies.count:,} rows repeat an earlier one" if copies.count > 1 else "1 row repeats another"
        )
        found += f" but for {format_list(map(repr, copies.stamps))}" if copies.stamps else ""
        if not groups.any():
            raise InputError(
                f"{self.place}: {found}. Kept together, they tie all rows into one group, which cannot be "
                "split. Remove the copies, or set `duplicates: split`."
            )
        self.data = replace(self.data, groups=groups)
        self.notes.append(
            f"{found}, so equal rows stay on one side of each split. "
            "`duplicates: split` treats them as unrelated."
        )

    def group_subjects(self, without: list[int]) -> None:
        """Keep the rows of each subject together, and leave out the columns that only name subjects."""
        for subject in find_subjects(self.data, self.features(without)):
            j, related = subject.column, self.related
            joined = _joined(related, self.data.X[:, j])
            shown = subject.shown and (related is None or adds_to(self.data, j, related))
            renames = self.data.categorical[j] and _same(related, joined)
            # What is none of these is a subject's age, say, or a column in which copies agree as in all.
            if shown or subject.named or renames:
                label = subject.named or is_label(self.data, j)
                if not self._group_by(j, shown=shown, label=label) and label:
                    self.leave_out(j, _REPEATS, asked=self.asked(j))
            if shown:
                self.related = joined if related is None or not _lopsided(joined) else related

    def _group_by(self, j: int, *, shown: bool, label: bool) -> bool:
        """Keep the rows that share a value of column `j` together too, if that is wanted and possible."""
        name, groups = self.data.names[j], _joined(self.data.groups, self.data.X[:, j])
        overruled = self.asked(j) or self.wishes.fixed_splits or (self.group_given and not shown)
        if overruled or _same(self.data.groups, groups):
            return False
        if (self.group_given or self.subjects_grouped) and _lopsided(groups):
            if shown and label:
                self.notes.append(
                    f"Rows that share {name!r} are alike too, but cannot stay together as well: too few "
                    f"groups would be left. The score holds only for values of {name!r} that the table has."
                )
            return False
        self.data, self.keep[j], self.subjects_grouped = replace(self.data, groups=groups), not label, True
        self.notes.append(_grouping_note(name, label=label))
        return True

    def order_in_time(self, without: list[int]) -> None:
        """Make a date or a counter the time, if the target drifts along it."""
        if self.data.times is not None or self.wishes.no_time or self.wishes.fixed_splits:
            return
        spared = {j for j in range(self.data.n_features) if not self.keep[j] or self.asked(j)} | set(without)
        if (drift := find_drift(self.data, spared)) is None:
            return
        name, times = self.data.names[drift.column], self.data.X[:, drift.column].copy()
        found = f"The target drifts with {name!r}"
        if drift.verdict == "feature" or (drift.verdict == "open" and self.wishes.passed_as_features):
            self.quantity = drift.column
            self.notes.append(
                f"{found}, which is a feature. If you will predict later rows, set `time: {name}`."
            )
        elif drift.verdict == "open":
            raise InputError(
                f"{self.place}: the target drifts with {name!r}, which could be time or a quantity such as a "
                f"dose. Set `time: {name}` to score each row by earlier ones, `include: [{name!r}]` to "
                "make it a feature, or `time: none` to shuffle the rows."
            )
        elif gaps := np.isnan(times).sum():
            raise InputError(
                f"{self.place}: the target drifts with {name!r}, so the rows should be scored in time order, "
                f"but it is empty in {gaps:,} of them. Fill them in or remove them, or set `time: none`."
            )
        else:
            self.data, self.keep[drift.column] = replace(self.data, times=times), False
            self.notes.append(
                f"{found}, so it is the `time`: each row is scored by a model of earlier rows. "
                "`time: none` shuffles the rows, which scores too high if you will predict later ones."
            )

    def result(self) -> Dataset:
        if not self.keep.any():
            raise InputError(" ".join([f"{self.place} has no column left to select from.", *self.notes]))
        data = self.data
        if not self.keep.all():  # `compress` copies once, and row by row as the learners need it
            features = tuple(itertools.compress(data.features, self.keep))
            data = replace(data, X=data.X.compress(self.keep, axis=1), features=features)
        for j, reason in placeholders(data).items():
            if (name := data.names[j]) not in self.leaks:
                self.leaks.append(name)
                self.notes.append(
                    f"{name!r} is a likely leak: {reason}. If it is filled in only once the target is known, "
                    f"set `ignore: [{name!r}]`."
                )
        return replace(
            data,
            # Numbered as they first appear, groups give the same folds however they were spelt.
            groups=None if data.groups is None else _joined(None, data.groups),
            leaks=tuple(self.leaks),
            notes=(*data.notes, *self.notes, *_remarks(data)),
        )


def _remarks(dataset: Dataset) -> list[str]:
    """Sentences on what works, but may surprise."""
    X, names, notes = dataset.X, np.array(dataset.names, dtype=object), []
    if (constant := ~(np.fmin.reduce(X) < np.fmax.reduce(X))).any():
        notes.append(f"Constant columns, which cannot help: {format_list(names[constant])}.")
    if dataset.classes is not None and (tiny := np.bincount(dataset.y) < 5).any():
        notes.append(
            f"Classes of fewer than 5 rows are kept, but some folds lack them: "
            f"{format_list(dataset.classes[tiny])}."
        )
    if dataset.n_classes and dataset.n_rows >= 30 and (perfect := separates(dataset)).any():
        notes.append(
            f"Each of these alone gives every row's class: {format_list(names[perfect])}. "
            "If it was made from the target, or the target from it, list it under `ignore`."
        )
    return notes


def _grouping_note(name: str, *, label: bool) -> str:
    together = "rows that share a value stay on one side of each split"
    if label:
        return (
            f"{name!r} {_REPEATS}, so it is the `group`: {together}. "
            f"`ignore: [{name!r}]` stops that, and `include: [{name!r}]` makes it a feature."
        )
    return (
        f"{name!r} tells subjects apart, so {together}. It stays a feature; `include: [{name!r}]` stops that."
    )


def _same(groups: np.ndarray | None, joined: np.ndarray) -> bool:
    """Whether joining has left the groups as they were."""
    return groups is not None and len(pd.unique(groups)) == joined.max() + 1


def _lopsided(groups: np.ndarray) -> bool:
    return bool(np.bincount(groups).max() > LARGEST_GROUP * len(groups))


def _joined(groups: np.ndarray | None, values: np.ndarray) -> np.ndarray:
    """The smallest groups that split no group and no value, numbered as they appear. NaN joins nothing."""
    codes = pd.factorize(values)[0].astype(np.int64)
    codes = np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)
    if groups is not None:
        groups, n = pd.factorize(groups)[0], len(codes)
        links = coo_array((np.ones(n, dtype=bool), (groups, n + codes)), shape=(3 * n, 3 * n))
        codes = connected_components(links, directed=False)[1][groups]
    return pd.factorize(codes)[0].astype(np.int64)
