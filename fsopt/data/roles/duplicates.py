"""Find duplicate and near-duplicate rows, and rows that were made by interpolating others, as SMOTE does."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from fsopt.data.dataset import Dataset
from fsopt.data.roles.statistics import Z_CRITICAL, sample_columns, subsample
from fsopt.data.table import format_list
from fsopt.errors import InputError

_MIN_SHARE = 0.02  # of some class, or of the target's variance; fewer duplicates hardly move a score
_MIN_GAIN = 0.05  # of the error of guessing; near duplicates that save a model less are ignored
_BEYOND_CHANCE = 1.5  # times the equal rows that independent columns would give
_NEIGHBOURS = 300  # a rare class may have been oversampled a hundredfold
_CLOSEST = 50  # of them; a larger cluster must be twice as tight, or it is a natural one
_GAP = 2  # a row's near duplicates are this many times nearer to it than the next row is
_NEAR = 0.5  # and differ from it by less than this many standard deviations in a typical column
_COMPONENTS = 20  # principal components in which neighbours are searched
# The cosine at which a row lies between two others, and the share of a class that must. Rounding bends the
# line, so there is a looser limit too; with up to four columns, real rows reach that one by chance.
_STRAIGHT = (-0.9999, 0.15), (-0.99, 0.1)
_QUERIES = 500  # rows whose neighbours are tested


def merge_groups(groups: np.ndarray | None, labels: np.ndarray) -> np.ndarray:
    """The smallest groups that keep together both the rows of each group and those of each label."""
    rows = np.arange(len(labels))
    partners = np.r_[rows if groups is None else first_rows(groups), first_rows(labels)]
    return _connected_rows(np.r_[rows, rows], partners)


def _connected_rows(rows: np.ndarray, partners: np.ndarray) -> np.ndarray:
    links = coo_array((np.ones(len(rows), dtype=bool), (rows, partners)), shape=(rows.max() + 1,) * 2)
    return connected_components(links, directed=False)[1]


def first_rows(labels: np.ndarray) -> np.ndarray:
    """For each row, the first row with the same label. NaN equals nothing."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True, equal_nan=False)
    return first[inverse]


def equal_rows(data: Dataset, columns: np.ndarray) -> np.ndarray:
    """For each row, the first row that equals it in the masked columns."""
    hashes = np.zeros(data.n_rows, dtype=np.uint64)
    for j in np.flatnonzero(columns):
        hashes = pd.util.hash_array(hashes + np.nan_to_num(data.X[:, j] + 0.0, nan=np.inf).view(np.uint64))
    return first_rows(hashes) if columns.any() else np.arange(data.n_rows)


def exceed_chance(data: Dataset, columns: np.ndarray, originals: np.ndarray) -> bool:
    """Whether the equal rows matter, and are far more than independent columns would give."""
    repeats = originals != np.arange(data.n_rows)
    shares = np.bincount(data.strata, repeats) / np.bincount(data.strata).clip(1)
    variance_share = 0 if data.n_classes else np.average(repeats, weights=np.square(data.y - data.y.mean()))
    if repeats.sum() < 2 or max(*shares, variance_share) < _MIN_SHARE:
        return False
    expected = np.full(data.n_rows, float(data.n_rows))  # the number of rows equal to each
    for j in np.flatnonzero(columns):
        codes = pd.factorize(data.X[:, j], use_na_sentinel=False)[0]
        expected *= (np.bincount(codes)[codes] - 1) / data.n_rows
    by_chance = (1 + np.expm1(-expected.clip(1e-9)) / expected.clip(1e-9)).sum()
    return bool(repeats.sum() > _BEYOND_CHANCE * by_chance + Z_CRITICAL * np.sqrt(max(by_chance, 0)))


def near_duplicates(data: Dataset, columns: np.ndarray) -> np.ndarray | None:
    """A group for each row, if some were jittered or copied; otherwise None. Raises for interpolated rows."""
    # Dates and columns of a few values are not compared, as copies may differ in an export date or a batch.
    levels = (np.diff(np.sort(data.X[subsample(data.n_rows, _QUERIES)], axis=0), axis=0) > 0).sum(axis=0) + 1
    if (columns := columns & (levels >= 5) & [f.kind == "numeric" for f in data.features]).sum() < 3:
        return None
    neighbours = _Neighbours(data, columns)
    if data.classes is not None and (made := format_list(data.classes[neighbours.interpolated_classes()])):
        raise InputError(
            f"{data.name}: many rows of the class {made} lie on the line between two others, so they were "
            "probably oversampled, as by SMOTE. Then even noise scores well. Use the table from before "
            "oversampling, or set `duplicates: split` to accept a score that is too high."
        )
    return neighbours.clusters()


class _Neighbours:
    """The nearest neighbours of a stratified sample of rows, by the standardised masked columns."""

    def __init__(self, data: Dataset, columns: np.ndarray) -> None:
        X = data.X[:, sample_columns(data, columns, 300)]
        sample = X[subsample(len(X), _QUERIES)]
        X -= np.nanmean(sample, axis=0)
        X /= np.nanstd(sample, axis=0) * np.sqrt(X.shape[1])
        X[np.isnan(X)] = 0
        components = X @ np.linalg.eigh(X.T @ X)[1][:, -_COMPONENTS:]
        self.data, self.X, self.tree = data, X, KDTree(components, compact_nodes=False, balanced_tree=False)
        strata = [np.flatnonzero(data.strata == k) for k in np.unique(data.strata)]
        self.rows = np.concatenate([s[subsample(len(s), max(20, _QUERIES // len(strata)))] for s in strata])
        self.distances, self.indices = self._query(self.rows, min(_NEIGHBOURS, len(X)))

    def _query(self, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        # On a long table an approximate search keeps the time near linear, and still finds very close rows.
        return self.tree.query(self.tree.data[rows], k, eps=3 * (self.tree.n > 5000))

    def _cluster_sizes(self) -> np.ndarray:
        """For each sampled row, how many neighbours come before a wide gap in distance, counting the row."""
        sizes, radius = np.arange(2, self.distances.shape[1]), self.distances[:, 1:-1]
        is_near = radius < np.where(sizes > _CLOSEST, _NEAR / 2, _NEAR)
        class_sizes = np.bincount(self.data.strata)[self.data.strata[self.rows]]
        is_small = sizes <= class_sizes[:, None] / 3  # a tight class is no duplicate
        has_gap = self.distances[:, 2:] > _GAP * radius.clip(1e-9)
        return np.where(is_near & is_small & has_gap, sizes, 1).max(axis=1)

    def clusters(self) -> np.ndarray | None:
        """A group for each row, if rows come in tight clusters that share their target; otherwise None."""
        # Compare a row's target with those of the neighbours on each side of the gap, and of a random row.
        y, sizes = self.data.y, self._cluster_sizes()
        around_gap = np.take_along_axis(self.indices, sizes[:, None] + [-1, 0], axis=1)
        others = np.c_[around_gap, np.random.default_rng(0).permutation(self.rows)]
        errors = np.abs(y[others] - y[self.rows, None])
        errors = np.sign(errors) if self.data.n_classes else errors
        inside, outside, _ = errors[sizes > 1].T
        least = max(Z_CRITICAL * np.linalg.norm(outside - inside), _MIN_GAIN * errors[:, 2].sum())
        if (outside - inside).sum() <= least or inside.sum() > outside.sum() / 3:
            return None
        # Clusters that overlap show no gap, so every row is linked to those within the others' usual radius.
        radius = _GAP * np.median(self.distances[sizes > 1, sizes[sizes > 1] - 1])
        first, k = np.empty(len(y), dtype=np.int64), min(sizes.max() + 10, len(y))
        for rows in np.array_split(np.arange(len(y)), len(y) // 10_000 + 1):
            distances, indices = self._query(rows, k)
            alike = np.abs(y[indices] - y[rows, None]) <= np.quantile(inside, 0.9)
            in_cluster = alike & (distances <= radius + 1e-9)
            first[rows] = np.where(in_cluster, indices, rows[:, None]).min(axis=1)
        return _connected_rows(np.arange(len(y)), first)

    def interpolated_classes(self) -> np.ndarray:
        """The classes in which many rows lie on the line between two others, if in some class none do."""
        directions = self.tree.data[self.indices[:, :_CLOSEST]] - self.tree.data[self.rows, None]
        directions /= self.distances[:, :_CLOSEST, None].clip(1e-6)
        cosines = (directions @ directions.transpose(0, 2, 1)).min(axis=(1, 2))
        # Rows on a grid or an axis line up too, but repeat their values, or share a few directions.
        off_grid = (self.X[self.indices[:, 1:10]] != self.X[self.rows, None]).all(axis=1).sum(axis=1) >= 3
        off_grid &= (np.abs(directions[:, 1] @ directions[:, 1].T) > 0.9999).mean(axis=1) < 0.02
        y = self.data.y[self.rows]
        sizes, class_rows = np.bincount(y), np.bincount(self.data.y)
        # A small class is sparse, so its rows line up less by chance. Nor would it have been left small.
        may_be_original = (sizes >= 20) & (class_rows >= class_rows.max() / 2)
        for cosine, share in _STRAIGHT if self.X.shape[1] > 4 else _STRAIGHT[:1]:
            counts = np.bincount(y, off_grid & (cosines < cosine))
            has_original = (may_be_original & (counts < 0.02 * sizes)).any()
            if has_original and (made := counts >= np.maximum(10, share * sizes)).any():
                return np.flatnonzero(made)
        return np.arange(0)
