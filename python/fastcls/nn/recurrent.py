"""Recurrent layers and cells.

- RNN: `h' = tanh(W_ih x + b_ih + W_hh h + b_hh)`, or with ReLU.
- GRU: gates r and z, `n = tanh(W_in x + b_in + r (W_hn h + b_hn))`, `h' = (1 - z) n + z h`.
- LSTM: gates i, f and o, a candidate g, `c' = f c + i g`, `h' = o tanh(c')`.
"""

import math
from operator import attrgetter
from typing import Any

from fastcls.nn import init
from fastcls.nn.functional.activation import check_dropout, dropout
from fastcls.nn.members import PARAMETER, FixedSetting
from fastcls.nn.module import Module
from fastcls.nn.parameter import Parameter
from fastcls.nn.utils.rnn import PackedSequence
from fastcls.ops.recurrent import recurrent
from fastcls.tensors import Tensor
from fastcls.tensors.creation import empty
from fastcls.tensors.device import refuse_options
from fastcls.tensors.record import apply, to_tensor
from fastcls.tensors.shapes import cat

_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


def _rnn_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity is {nonlinearity!r}, but must be 'tanh' or 'relu'")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    def __init__(self, mode: str, input_size: int, hidden_size: int, bias: bool) -> None:
        if hidden_size < 1:
            raise ValueError(f"hidden_size is {hidden_size}, but must be positive")
        self.mode = mode
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias

    def _add_weights(self, suffix: str, inputs: int, device: Any, dtype: Any) -> list[str]:
        rows = _GATES[self.mode] * self.hidden_size
        shapes = {
            "weight_ih": (rows, inputs),
            "weight_hh": (rows, self.hidden_size),
            "bias_ih": (rows,),
            "bias_hh": (rows,),
        }
        for name, shape in shapes.items():
            wanted = self.bias or len(shape) == 2
            parameter = Parameter(empty(shape, device=device, dtype=dtype)) if wanted else None
            self._set_member(name + suffix, parameter, PARAMETER)
        return [name + suffix for name in shapes]

    def reset_parameters(self) -> None:
        """Draw every parameter uniformly within `1 / sqrt(hidden_size)` of zero."""
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _states(self, hx: Any, shape: tuple[int, ...]) -> list[Tensor]:
        """Return the given h, and c for an LSTM, checked against `shape`."""
        lstm = self.mode == "LSTM"
        if lstm and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise TypeError(f"{type(self).__name__}: the state must be a pair (h, c)")
        states = [to_tensor(state) for state in (hx if lstm else (hx,))]
        for state in states:
            if state._array.shape != shape:
                raise ValueError(
                    f"{type(self).__name__}: the state has shape {state._array.shape}, "
                    f"but this input needs {shape}"
                )
        return states

    def extra_repr(self) -> str:
        return ", ".join([str(self.input_size), str(self.hidden_size), super().extra_repr()])


class RNNCellBase(_Recurrent):
    """One step: input (B, I) or (I,) and a state of size H, zeros by default, to the next state."""

    _shown: tuple[str, ...] = ("bias",)
    weight_ih: Parameter
    weight_hh: Parameter
    bias_ih: Parameter | None
    bias_hh: Parameter | None

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(self.mode, input_size, hidden_size, bias)
        self._add_weights("", input_size, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        if type(input) is not Tensor:
            input = to_tensor(input)
        if input._array.ndim != 2:
            return self._unbatched(input, hx)
        h, c = hx, None
        if hx is not None and self.mode == "LSTM":
            h, c = self._states(hx, (len(input), self.hidden_size))
        inputs = (input, h, c, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        return apply(recurrent, inputs, self.mode, None)

    def _unbatched(self, input: Tensor, hx: Any) -> Any:
        if input.ndim != 1:
            raise ValueError(
                f"{type(self).__name__}: input has shape {input._array.shape}, not 1-D or 2-D"
            )
        lstm = self.mode == "LSTM"
        if hx is not None:
            states = [state[None] for state in self._states(hx, (self.hidden_size,))]
            hx = states if lstm else states[0]
        result = RNNCellBase.forward(self, input[None], hx)
        return (result[0][0], result[1][0]) if lstm else result[0]


class RNNCell(RNNCellBase):
    """One step of a plain recurrent network: `h = cell(x, h)`."""

    _shown = ("bias", "nonlinearity")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, bias, device, dtype)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "nonlinearity":  # `forward` reads the mode
            super().__setattr__("mode", _rnn_mode(value))
        super().__setattr__(name, value)


class GRUCell(RNNCellBase):
    """One step of a gated recurrent unit: `h = cell(x, h)`."""

    mode = "GRU"


class LSTMCell(RNNCellBase):
    """One step of a long short-term memory: `h, c = cell(x, (h, c))`."""

    mode = "LSTM"


class RNNBase(_Recurrent):
    """Layers over whole sequences: `output, state = layer(input, state)`.

    `input` is (T, B, I), (B, T, I) if `batch_first`, (T, I), or a `PackedSequence`; `output` has
    the same form with `directions * H` features. A state is (layers * directions, B, H), zeros by
    default. `dropout` applies between layers.
    """

    _shown = ("num_layers", "bias", "batch_first", "dropout", "bidirectional")

    # These decide which weights exist.
    num_layers: Any = FixedSetting()
    bias: Any = FixedSetting()
    bidirectional: Any = FixedSetting()
    proj_size: Any = FixedSetting()

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        refuse_options(type(self).__name__, proj_size=proj_size or None)
        if num_layers < 1:
            raise ValueError(f"num_layers is {num_layers}, but must be positive")
        super().__init__(self.mode, input_size, hidden_size, bias)
        self.num_layers = num_layers
        self.batch_first = batch_first
        self.dropout = float(check_dropout(dropout))
        self.bidirectional = bidirectional
        self.proj_size = 0
        suffixes = ("", "_reverse") if bidirectional else ("",)
        self._layer_weights = []  # for each layer, a function that reads its weights from `self`
        for layer in range(num_layers):
            inputs = len(suffixes) * hidden_size if layer else input_size
            names = [
                n
                for s in suffixes
                for n in self._add_weights(f"_l{layer}{s}", inputs, device, dtype)
            ]
            self._layer_weights.append(attrgetter(*names))
        self.reset_parameters()

    @property
    def all_weights(self) -> list[list[Parameter]]:
        """The parameters of each layer and direction."""
        flat = [weight for weights in self._layer_weights for weight in weights(self)]
        return [flat[i : i + (4 if self.bias else 2)] for i in range(0, len(flat), 4)]

    def flatten_parameters(self) -> None:
        """Do nothing: this matters only on a GPU."""

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        if isinstance(input, PackedSequence):
            output, states = self._run_packed(input, hx)
        elif (x := input if type(input) is Tensor else to_tensor(input))._array.ndim == 3:
            if self.batch_first:
                x = x.transpose(0, 1).contiguous()
            output, states = self._run(
                x, None if hx is None else self._first_states(hx, x.size(1)), None
            )
            if self.batch_first:
                output = output.transpose(0, 1)
        elif x.ndim == 2:
            first = None if hx is None else [state[:, None] for state in self._first_states(hx)]
            output, states = self._run(x[:, None], first, None)
            output, states = output[:, 0], [state[:, 0] for state in states]
        else:
            raise ValueError(
                f"{type(self).__name__}: input has shape {x._array.shape}, but must be 2-D or 3-D"
            )
        return output, tuple(states) if self.mode == "LSTM" else states[0]

    def _first_states(self, hx: Any, *batch: int) -> list[Tensor]:
        count = self.num_layers * (2 if self.bidirectional else 1)
        return self._states(hx, (count, *batch, self.hidden_size))

    def _run_packed(self, input: PackedSequence, hx: Any) -> tuple[Any, list[Tensor]]:
        data, batch_sizes, order, inverse = input
        if order is not None and inverse is None:
            inverse = order.argsort()
        first = None if hx is None else self._first_states(hx, int(batch_sizes[0]))
        if first is not None and order is not None:
            first = [state.index_select(1, order) for state in first]
        output, states = self._run(data, first, batch_sizes._array)
        if inverse is not None:
            states = [state.index_select(1, inverse) for state in states]
        return PackedSequence(output, batch_sizes, order, inverse), states

    def _run(
        self, x: Tensor, first: list[Tensor] | None, batch_sizes: Any
    ) -> tuple[Any, list[Tensor]]:
        """Run the layers on time-major or packed `x`, and return the output and the last states."""
        layers = self.num_layers
        pieces = [state.chunk(layers) if layers > 1 else (state,) for state in first or ()]
        last = []
        for layer, weights in enumerate(self._layer_weights):
            if layer:
                x = dropout(x, self.dropout, self.training)
            h = pieces[0][layer] if pieces else None
            c = pieces[1][layer] if len(pieces) > 1 else None
            x, *states = apply(recurrent, (x, h, c, *weights(self)), self.mode, batch_sizes)
            last.append(states)
        return x, last[0] if layers == 1 else [cat(states) for states in zip(*last, strict=True)]


class RNN(RNNBase):
    """Plain recurrent layers, with a "tanh" or "relu" `nonlinearity`. See `RNNBase`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **options: Any,
    ) -> None:
        self.nonlinearity = nonlinearity
        self.mode = _rnn_mode(nonlinearity)
        super().__init__(input_size, hidden_size, num_layers, *args, **options)


class GRU(RNNBase):
    """Layers of gated recurrent units. See `RNNBase`."""

    mode = "GRU"


class LSTM(RNNBase):
    """Long short-term memory layers, whose state is a pair (h, c). See `RNNBase`."""

    mode = "LSTM"
