"""Writing a model file with a valid checksum and one spoiled part."""

import copy

import numpy as np

import fastcls

ODD = [None, True, -1, 0, 1, 3, 10**9, 2**70, 0.5, np.nan, "", "text", [], [10**9], {}, np.zeros(2)]


def save_with(whole, path, change, file):
    node = contents = copy.deepcopy(whole)
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = change(node[path[-1]])
    fastcls.save(contents, file)


def places(node, path=()):
    """Yield the path of each part. Of a list, the first few items stand for all."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(min(4, len(node))):
            yield (*path, key)
            if key != "metadata":
                yield from places(node[key], (*path, key))


def spoiled(value, rng):
    if isinstance(value, np.ndarray) and value.dtype.kind in "if" and rng.random() < 0.8:
        twice = np.concatenate([value, value])
        return rng.choice(
            [value[:-1], value[::-1], value[None], twice, -value, value + 2**30, value * np.nan]
        )
    if isinstance(value, list) and rng.random() < 0.5:
        return rng.choice([value[:-1], value[::-1], value * 2])
    return rng.choice(ODD)
