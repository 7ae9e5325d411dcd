"""Random draws for many episodes at once, in which episode i depends on the seed and i alone.

Only the raw output of PCG64 is used, because NumPy keeps that, and not its distributions, the
same from one release to the next.
"""

import numpy as np


def uniforms(seed: int, stream: int, episodes: range, width: int) -> np.ndarray:
    """Draws (E, width) numbers in (0, 1) for consecutive episodes. Streams are independent."""
    generator = np.random.PCG64([seed, stream])
    generator.advance(episodes.start * width)
    bits = generator.random_raw((len(episodes), width))
    # 52 random bits become the fraction of a float in [1, 2), which is faster than converting.
    bits >>= np.uint64(12)
    bits |= np.float64(1).view(np.uint64)
    return bits.view(np.float64) - (1 - 2**-53)


def distinct(uniform: np.ndarray, population: np.ndarray | int) -> np.ndarray:
    """Turns (..., m) uniform numbers into m distinct draws from range(population), in order.

    `population` is one number or (...). Draws beyond its size are meaningless.
    """
    remaining = np.expand_dims(population, -1) - np.arange(uniform.shape[-1], dtype=float)
    narrowest = np.int16 if np.max(population) + uniform.shape[-1] < 2**15 else np.int32
    draws = np.moveaxis(uniform * remaining, -1, 0).astype(narrowest, order="C")
    # Draw j is a rank among the items not yet drawn. Stepping it over each earlier draw, from the
    # latest to the first, turns it into a rank among all items.
    for j in range(len(draws) - 2, -1, -1):
        draws[j + 1 :] += draws[j + 1 :] >= draws[j]
    return np.moveaxis(draws, 0, -1)


def scrambled_order(rows: np.ndarray) -> np.ndarray:
    """Shuffles each episode's (E, m) row indices, in a way that depends only on their set.

    Returns:
        (E, m) positions that sort the rows by a hash (SplitMix64's).
    """
    keys = rows.astype(np.uint64)
    keys += keys.sum(1, keepdims=True) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return keys.argsort(1)


def pick(table: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Takes (E, m) columns from the rows of an (E, n) table; a faster `take_along_axis`."""
    return table.take(columns + np.arange(0, table.size, table.shape[1])[:, None])
