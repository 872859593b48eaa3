"""A pickle of a format 1 table model asks for this module first, and is told what can open it."""

raise ImportError(
    "this was pickled by an earlier version of fastcls; open it with "
    "fastcls.estimators.load_pickle(path), and then save it again"
)
