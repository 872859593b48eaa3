"""Gradient clipping, sequence packing, parameters as one vector, and weight normalisation."""

from typing import Any

from fastcls.nn.utils import rnn
from fastcls.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_
from fastcls.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters
from fastcls.nn.utils.weight_norm import weight_norm
from fastcls.tensors.device import missing_name

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "rnn",
    "vector_to_parameters",
    "weight_norm",
]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
