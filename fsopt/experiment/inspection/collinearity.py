"""Groups of collinear columns, such as the channels of a spectrum.

Changing one of them alone makes rows that cannot occur, and hides its effect behind the others. So
permutation importance and partial dependence change a group together, to the values of another row.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from fsopt.data.correlation import unit_ranks
from fsopt.data.dataset import Dataset

CORRELATION = 0.9  # Spearman's, in size; it links two columns, and linked columns form a group
_MAX_ROWS = 2000


def collinear_groups(data: Dataset, columns: list[int]) -> list[np.ndarray]:
    """For each of `columns`, the columns of its group, with itself. This does not read the target."""
    ranks = unit_ranks(data.X[:: -(-data.n_rows // _MAX_ROWS)]) * ~data.categorical
    links = np.zeros((data.n_features, data.n_features), bool)
    for start in range(0, data.n_features, 500):  # so that a wide table needs no square matrix of floats
        links[start : start + 500] = np.abs(ranks[:, start : start + 500].T @ ranks) >= CORRELATION
    _, labels = connected_components(csr_array(links), directed=False)
    return [np.flatnonzero(labels == labels[j]) for j in columns]
