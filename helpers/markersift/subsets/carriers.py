"""The Gram matrix of 0/1 columns, by counting bits: several times faster than multiplying."""

import numpy as np
from numba import njit


def shared_carriers(columns: np.ndarray) -> np.ndarray:
    """For each pair of boolean rows of `columns`, the number of samples that have both."""
    packed = np.zeros((len(columns), -(-columns.shape[1] // 32) * 4), np.uint8)
    packed[:, : -(-columns.shape[1] // 8)] = np.packbits(columns, axis=1)
    return _count(np.ascontiguousarray(packed.view(np.uint32).T))


@njit(cache=True, nogil=True)
def _count(words: np.ndarray) -> np.ndarray:
    counts = np.zeros((words.shape[1], words.shape[1]), np.uint32)
    for i in range(words.shape[1]):
        for w in range(len(words)):
            mine = words[w, i]
            for j in range(words.shape[1] if mine else 0):
                bits = np.uint32(mine & words[w, j])  # summed in pairs, fours, then bytes
                bits = np.uint32(bits - ((bits >> 1) & 0x55555555))
                bits = np.uint32((bits & 0x33333333) + ((bits >> 2) & 0x33333333))
                counts[i, j] += np.uint32(((bits + (bits >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24
    return counts
