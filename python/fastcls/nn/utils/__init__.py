"""Gradient clipping, sequence packing and weight normalisation."""

from typing import Any

from fastcls.nn.utils import rnn
from fastcls.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_
from fastcls.nn.utils.weight_norm import weight_norm
from fastcls.tensors.device import missing_name

__all__ = ["clip_grad_norm_", "clip_grad_value_", "rnn", "weight_norm"]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
