"""Decide which columns are features, and how the rows are split: by group, by time, in blocks or shuffled.

Every table comes through `assign_roles`, from a file or from memory.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from fsopt.data.columns import merge_spellings, read_column
from fsopt.data.dataset import Dataset
from fsopt.data.read_options import TableOptions
from fsopt.data.roles.blocks import N_BLOCKS, cut_blocks, scores_by_split
from fsopt.data.roles.duplicates import equal_rows, exceed_chance, first_rows, merge_groups, near_duplicates
from fsopt.data.roles.identifiers import find_identifiers
from fsopt.data.roles.leakage import target_copies
from fsopt.data.roles.names import SUBJECT, names_identifier
from fsopt.data.roles.statistics import MAX_GROUP_SHARE, is_sorted
from fsopt.data.roles.subjects import find_subjects
from fsopt.data.roles.time_order import find_time
from fsopt.data.table import RawTable, format_list
from fsopt.errors import InputError

_MIN_ROWS = 30  # in fewer, neither near duplicates nor blocks can be told from chance


def role_columns(table: RawTable, keys: TableOptions) -> dict[str, int]:
    """The positions of the columns that are given as `time`, `group` and `weight`."""
    names = {"time": keys.time, "group": keys.group, "weight": keys.weight}
    if str(keys.time).lower() == "none" and keys.time not in table.names:
        del names["time"]
    return {key: table.position(name, key) for key, name in names.items() if name is not None}


def role_values(table: RawTable, i: int, key: str, rows: np.ndarray) -> np.ndarray:
    """The masked rows of column `i`, which is given as `group`, `time` or `weight`."""
    column = read_column(table, i, "categorical" if key == "group" else None)
    if key != "group" and column.feature.kind == "categorical":
        with suppress(InputError):  # zero-padded values such as 0007 are numbers here
            column = read_column(table, i, "numeric")
    name, kind, values = column.feature.name, column.feature.kind, column.values[rows]
    if (key, kind) in (("time", "categorical"), ("weight", "categorical"), ("weight", "date")):
        needed = "dates or numbers" if key == "time" else "numbers"
        held = format_list(column.feature.categories, 3) or "dates"
        raise InputError(f"{table.place}: `{key}` needs {needed}, but {name!r} holds {held}.")
    if (absent := np.isnan(column.values) & rows).any():
        row = int(absent.argmax())
        raise InputError(
            f"{table.cell_place(row, i)} is empty, but `{key}` needs a value in every row. "
            f"Fill it in, or leave the row out (in a file, `skip_rows: [{table.row_numbers[row]}]`)."
        )
    if key != "weight":
        return merge_spellings(table, column, [], labels=True).values[rows]
    if values.min() < 0:
        place = table.cell_place(np.flatnonzero(rows)[values.argmin()], i)
        raise InputError(f"{place} is {values.min():g}, but a weight must be 0 or more.")
    if not values.any():
        raise InputError(f"{table.place}: every weight in {name!r} is zero, so no row would count.")
    return values / values.mean()  # a learner's penalty would otherwise depend on their unit


def assign_roles(
    data: Dataset, table: RawTable, keys: TableOptions, *, fixed_splits: bool, as_features: bool
) -> Dataset:
    """The dataset without identifiers and copies of the target, and with its groups, times and notes.

    With `fixed_splits`, the splits are given or published, so none are inferred. `as_features` says that
    the caller passed the columns as features, so that a copy of the target is only reported.
    """
    roles = _Roles(data, table, keys, fixed_splits, as_features)
    first_is_unnamed = not table.header[0] and data.names[:1] == table.names[:1]
    identifiers = find_identifiers(data, first_is_unnamed, as_features)
    index = {table.names[i] for i in table.index}
    identifiers |= {j: "is the table's index" for j, name in enumerate(data.names) if name in index}
    copies = {j: reason for j, reason in target_copies(data).items() if j not in identifiers}
    not_copies = roles.keep & ~np.isin(np.arange(data.n_features), list(copies))
    measurements = not_copies & ~np.isin(np.arange(data.n_features), list(identifiers))

    roles.group_duplicates(measurements)
    roles.group_subjects(not_copies)
    if not (fixed_splits or keys.time or data.times is not None):
        dates = np.array([feature.kind == "date" for feature in data.features])
        roles.order_in_time(not_copies | dates)  # a target that only grows makes its date look like a copy
    for j, reason in (identifiers | copies).items():
        roles.leave_out(j, reason, is_copy=j in copies)
    roles.drop_columns()
    if not (fixed_splits or roles.has_subjects or roles.data.times is not None):
        roles.measure_leakage(measurements[roles.keep])
    # Numbered as they first appear, groups give the same folds however they were spelt.
    groups = None if roles.data.groups is None else pd.factorize(roles.data.groups)[0].astype(np.int64)
    used = {*roles.data.names, *([] if as_features else [data.target])}
    ignored = tuple(name for name in table.names if name not in used)
    return replace(roles.data, groups=groups, ignored=ignored, notes=tuple(roles.notes))


class _Roles:
    """The decisions so far."""

    def __init__(
        self, data: Dataset, table: RawTable, keys: TableOptions, fixed_splits: bool, as_features: bool
    ) -> None:
        given = tuple((key, table.names[i]) for key, i in role_columns(table, keys).items())
        split_by = tuple(name for key, name in given if key != "weight")
        self.data, self.notes = replace(data, given_roles=given, split_by=split_by), list(data.notes)
        self.place, self.keys = table.place, keys
        self.fixed_splits, self.as_features = fixed_splits, as_features
        self.has_subjects = data.groups is not None
        self.originals = np.arange(data.n_rows)  # the rows that duplicate no earlier one
        self.included, categorical = (
            np.isin(data.names, [table.names[i] for i in table.positions(getattr(keys, key), key)])
            for key in ("include", "categorical")
        )
        self.requested = self.included | categorical
        self.keep = ~np.isnan(np.fmax.reduce(data.X)) | self.included
        if empty := format_list(map(repr, compress(data.names, ~self.keep))):
            self.notes.append(f"Empty columns are left out: {empty}.")

    def leave_out(self, j: int, reason: str, *, is_copy: bool = False) -> None:
        """Leave a column out and say why, unless the user wants it. A copy that stays is a leak."""
        if not self.keep[j]:
            return
        name = self.data.names[j]
        if self.included[j] or (self.requested[j] and not is_copy):
            self.notes.append(f"{name!r} {reason}, and is kept as you asked.")
        elif is_copy and self.as_features:
            self.notes.append(f"{name!r} {reason}; `ignore: [{name!r}]` leaves it out.")
        else:
            self.notes.append(f"{name!r} {reason}, and is left out; `include: [{name!r}]` keeps it.")
            self.keep[j] = False
        if is_copy and self.keep[j]:
            self.data = replace(self.data, leaks=(*self.data.leaks, name))

    def drop_columns(self) -> None:
        data = self.data
        if not self.keep.any():
            raise InputError(" ".join([f"{self.place} has no column left to select from.", *self.notes]))
        if aside := tuple(compress(data.names, ~self.keep)):
            X = data.X.compress(self.keep, axis=1)  # copies once, in the row-major order that learners need
            features = tuple(compress(data.features, self.keep))
            self.data = data = replace(data, X=X, features=features, set_aside=aside)
        if constant := format_list(compress(data.names, ~(np.fmin.reduce(data.X) < np.fmax.reduce(data.X)))):
            self.notes.append(f"Constant columns, which cannot help: {constant}.")
        if data.classes is not None and (tiny := format_list(data.classes[np.bincount(data.y) < 5])):
            self.notes.append(f"Classes of fewer than 5 rows are kept, but some folds lack them: {tiny}.")

    def group_duplicates(self, columns: np.ndarray) -> None:
        """Group the rows that are equal in the masked columns, unless chance explains them."""
        first, always = equal_rows(self.data, columns), self.keys.duplicates == "together"
        if (first != self.originals).any() and (always or exceed_chance(self.data, columns, first)):
            self.originals = np.unique(first)
            if always or not (self.keys.duplicates or self.fixed_splits):
                self._keep_together(first, "repeat an earlier one")

    def group_subjects(self, columns: np.ndarray) -> None:
        """Group the rows of each subject, and leave out the columns that name them."""
        # Among duplicate rows any column looks like a subject's, so only a name counts there.
        named = columns & [names_identifier(name) for name in self.data.names]
        find = partial(find_subjects, group_given=self.has_subjects)
        for j in find(self._distinct_rows(), columns) or find(self.data, named):
            name, groups = self.data.names[j], merge_groups(self.data.groups, self.data.X[:, j])
            if not (self.requested[j] or self.fixed_splits) and _is_balanced(groups):
                self.data = replace(self.data, groups=groups, split_by=(*self.data.split_by, name))
                self.keep[j], self.has_subjects = False, True
                self.notes.append(
                    f"{name!r} looks like an identifier that repeats, so it is the `group`: rows that share "
                    f"a value stay on one side of each split. `include: [{name!r}]` makes it a feature."
                )
            elif SUBJECT.fullmatch(name) or not self.has_subjects:  # a doctor across patients is a feature
                self.leave_out(j, "looks like an identifier that repeats")
                self.has_subjects = True

    def order_in_time(self, columns: np.ndarray) -> None:
        """Make one of the masked columns the time, if the target is autocorrelated along it."""
        if (j := find_time(self.data, columns & self.keep & ~self.requested)) is None:
            return
        name, times = self.data.names[j], pd.Series(self.data.X[:, j], copy=True)
        if times.hasnans and not is_sorted(times.to_numpy()):
            raise InputError(
                f"{self.place}: the target is autocorrelated along {name!r}, so the rows should be scored in "
                f"time order, but it is empty in {times.isna().sum():,} of them. Fill them in or remove "
                "them, or set `time: none`."
            )
        split_by, self.keep[j] = (name, *self.data.split_by), False
        self.data = replace(self.data, times=times.ffill().bfill().to_numpy(), split_by=split_by)
        self.notes.append(
            f"The target is autocorrelated along {name!r}, so it is the `time`: each row is scored by a "
            "model of earlier rows. `time: none` shuffles them, which is optimistic if you will forecast."
        )

    def measure_leakage(self, columns: np.ndarray) -> None:
        """With no subjects and no time, look for near duplicates, and then try blocks of consecutive rows."""
        if (data := self._distinct_rows()).n_rows < _MIN_ROWS:
            return
        if self.keys.duplicates != "split" and (clusters := near_duplicates(data, columns)) is not None:
            labels = np.full(self.data.n_rows, np.nan)
            labels[self.originals] = clusters
            if _is_balanced(merge_groups(self.data.groups, labels)):
                self._keep_together(labels, "nearly repeat an earlier one")
                clustered_share = np.mean(np.bincount(clusters)[clusters] > 1)
                if clustered_share > 0.9:  # they explain any likeness of neighbours
                    return
        if not self.keys.time and (scores := scores_by_split(data)):
            self.data = replace(self.data, groups=cut_blocks(self.data, N_BLOCKS), blocks=True)
            self.notes.append(
                f"Neighbouring rows give each other away: a quick model scores {scores[0]:.2f} on shuffled "
                f"rows, but {scores[1]:.2f} on blocks of consecutive rows. So {N_BLOCKS} such blocks are the "
                "folds. If a column says why, name it as `group` or `time`; `time: none` shuffles the rows."
            )

    def _keep_together(self, labels: np.ndarray, what: str) -> None:
        count = np.count_nonzero(first_rows(labels) != np.arange(len(labels)))
        self.data = replace(self.data, groups=(groups := merge_groups(self.data.groups, labels)))
        if not groups.any():
            raise InputError(
                f"{self.place}: {count:,} rows {what}. Kept together, they join all rows into one group, "
                "which cannot be split. Remove the duplicates, or set `duplicates: split`."
            )
        self.notes.append(
            f"{count:,} of the rows {what}, so such rows stay on one side of each split. "
            "`duplicates: split` treats them as unrelated."
        )

    def _distinct_rows(self) -> Dataset:
        return self.data if len(self.originals) == self.data.n_rows else self.data.rows(self.originals)


def _is_balanced(groups: np.ndarray) -> bool:
    return bool(np.bincount(groups).max() <= MAX_GROUP_SHARE * len(groups))
