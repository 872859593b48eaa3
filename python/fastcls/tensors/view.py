"""The class of tensors that share another's memory. `aliasing` makes them."""

from fastcls.tensors import aliasing, tape
from fastcls.tensors.tensor import Tensor


class View(Tensor):
    """A tensor that shares memory with `_base`, and follows it through recorded writes."""

    __slots__ = ("_base", "_base_node", "_own_node", "_time")

    _base: Tensor
    _base_node: tape.Node | tape.Leaf | None  # the base's node when `_own_node` was made
    _own_node: tape.Node | tape.Leaf | None
    _time: int  # `tape.last_write` when the view was made, or last followed its base

    @property
    def _node(self) -> tape.Node | tape.Leaf | None:
        if self._base._node is self._base_node:
            return self._own_node
        return aliasing.renew_node(self)

    @_node.setter
    def _node(self, node: tape.Node | tape.Leaf | None) -> None:
        self._own_node, self._base_node = node, self._base._node
