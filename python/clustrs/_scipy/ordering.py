"""The order of a tree's leaves."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._scipy.inputs import as_tree


def leaves_list(Z: ArrayLike) -> NDArray[np.int32]:
    """Return the observations from left to right, as `dendrogram` draws them.

    Examples
    --------
    >>> leaves_list([[0, 1, 1, 2], [2, 3, 5, 3]]).tolist()
    [2, 0, 1]
    """
    return as_tree(Z).leaf_order().astype(np.int32)
