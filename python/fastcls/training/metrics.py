"""Metrics for `fit`: each takes a batch's output and target, and returns the batch's mean."""

from fastcls.tensors import Tensor
from fastcls.tensors.record import to_array


def accuracy(output: Tensor, target: Tensor) -> float:
    """Return the share of right decisions, from logits.

    Logits (N, C) go with labels (N). With a target of the logits' own shape, each logit is one
    decision between 0 and 1.
    """
    logits, labels = to_array(output), to_array(target)
    if logits.shape == labels.shape:
        return float(((logits > 0) == (labels > 0.5)).mean())
    if logits.ndim < 2 or labels.shape != logits.shape[:1] + logits.shape[2:]:
        raise ValueError(f"accuracy: a target of shape {labels.shape} does not fit {logits.shape}")
    return float((logits.argmax(1) == labels).mean())
