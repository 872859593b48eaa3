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
