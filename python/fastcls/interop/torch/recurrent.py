"""PyTorch's recurrent layers and cells, with the kernels in `forward`."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from fastcls.interop.torch.function import apply
from fastcls.interop.torch.routing import THRESHOLDS, size, suitable, unpatched
from fastcls.ops.recurrent import recurrent


def _pair(hx: Any) -> tuple[Any, ...]:
    if len(hx) != 2:
        raise TypeError(f"an LSTM's state must be a pair (h, c), but has length {len(hx)}")
    return tuple(hx)


def _step(cell: nn.RNNCellBase, mode: str, x: Tensor, h: Any = None, c: Any = None) -> Any:
    """Return the cell's next state, or None if the kernel cannot take these inputs."""
    inputs = (x, h, c, cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh)
    return apply(recurrent, inputs, mode, None) if suitable(*inputs) and x.dim() == 2 else None


class RNNCell(nn.RNNCell):
    """`torch.nn.RNNCell` on the kernels."""

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        inputs, hidden = self.input_size, self.hidden_size
        large = size(input) * hidden * (inputs + hidden) >= THRESHOLDS["linear"] * inputs
        if large and self.nonlinearity in ("tanh", "relu") and unpatched(nn.RNNCell):
            state = _step(self, f"RNN_{self.nonlinearity.upper()}", input, hx)
            if state is not None:
                return state
        return super().forward(input, hx)


class GRUCell(nn.GRUCell):
    """`torch.nn.GRUCell` on the kernels."""

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        state = _step(self, "GRU", input, hx) if unpatched(nn.GRUCell) else None
        return super().forward(input, hx) if state is None else state


class LSTMCell(nn.LSTMCell):
    """`torch.nn.LSTMCell` on the kernels."""

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        if not unpatched(nn.LSTMCell):
            return super().forward(input, hx)
        first = () if hx is None else _pair(hx)
        return _step(self, "LSTM", input, *first) or super().forward(input, hx)


class _Layers(nn.RNNBase):
    _pytorch_class: type[nn.RNNBase]

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        packed = isinstance(input, PackedSequence)
        x = input.data if packed else input
        if size(x) < 1 or self.proj_size or not unpatched(self._pytorch_class):
            return super().forward(input, hx)
        lstm = self.mode == "LSTM"
        first = () if hx is None else _pair(hx) if lstm else (hx,)
        weights: list[Tensor] = [weight for direction in self.all_weights for weight in direction]
        # Another count means that one of these settings was changed after construction.
        count = self.num_layers * (2 if self.bidirectional else 1) * (4 if self.bias else 2)
        if len(weights) != count or not suitable(x, *first, *weights):
            return super().forward(input, hx)

        output: Any
        if packed:
            output, last = self._run_packed(input, first, weights)
        elif x.dim() == 3:
            x = x.transpose(0, 1).contiguous() if self.batch_first else x
            self._check_states(first, x.shape[1])
            output, last = self._run(x, first, weights, None)
            output = output.transpose(0, 1) if self.batch_first else output
        elif x.dim() == 2:
            self._check_states(first)
            output, last = self._run(x[:, None], [s[:, None] for s in first], weights, None)
            output, last = output[:, 0], [state[:, 0] for state in last]
        else:
            return super().forward(input, hx)
        return output, tuple(last) if lstm else last[0]

    def _check_states(self, states: Any, *batch: int) -> None:
        count = self.num_layers * (2 if self.bidirectional else 1)
        for state in states:
            self.check_hidden_size(state, (count, *batch, self.hidden_size))  # type: ignore[arg-type]

    def _run_packed(
        self, input: PackedSequence, first: Any, weights: list[Tensor]
    ) -> tuple[PackedSequence, list[Tensor]]:
        data, batch_sizes, order, inverse = input
        self._check_states(first, int(batch_sizes[0]))
        if order is not None:
            first = [state.index_select(1, order) for state in first]
        output, last = self._run(data, first, weights, batch_sizes.numpy())
        if inverse is not None:
            last = [state.index_select(1, inverse) for state in last]
        return PackedSequence(output, batch_sizes, order, inverse), last

    def _run(
        self, x: Tensor, first: Any, weights: list[Any], batch_sizes: Any
    ) -> tuple[Tensor, list[Tensor]]:
        """Run the layers on time-major or packed `x`, and return the output and the last states."""
        if not self.bias:
            pairs = zip(weights[::2], weights[1::2], strict=True)
            weights = [weight for pair in pairs for weight in (*pair, None, None)]
        layers = self.num_layers
        each = len(weights) // layers
        pieces = [state.chunk(layers) if layers > 1 else (state,) for state in first]
        last = []
        for layer in range(layers):
            if layer:
                x = torch.dropout(x, self.dropout, self.training)
            h, c = [*(piece[layer] for piece in pieces), None, None][:2]
            inputs = (x, h, c, *weights[layer * each : (layer + 1) * each])
            x, *states = apply(recurrent, inputs, self.mode, batch_sizes)
            last.append(states)
        return x, last[0] if layers == 1 else [torch.cat(s) for s in zip(*last, strict=True)]


class RNN(_Layers, nn.RNN):
    """`torch.nn.RNN` on the kernels."""

    _pytorch_class = nn.RNN


class GRU(_Layers, nn.GRU):
    """`torch.nn.GRU` on the kernels."""

    _pytorch_class = nn.GRU


class LSTM(_Layers, nn.LSTM):
    """`torch.nn.LSTM` on the kernels."""

    _pytorch_class = nn.LSTM
