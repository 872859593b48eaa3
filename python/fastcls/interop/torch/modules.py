"""`accelerate` and `restore`: the routes for the modules of one model."""

from typing import TypeVar

from torch import Tensor, nn

from fastcls.interop.torch import functional, losses, recurrent
from fastcls.interop.torch.subclass import subclass

Model = TypeVar("Model", bound=nn.Module)


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    output = functional.attempt("linear", input, weight, bias)
    return nn.functional.linear(input, weight, bias) if output is None else output


Linear = subclass(nn.Linear, __name__, linear=_linear)
Embedding = subclass(nn.Embedding, __name__, embedding=functional.embedding)
EmbeddingBag = subclass(nn.EmbeddingBag, __name__, embedding_bag=functional.embedding_bag)

_FAST: dict[type[nn.Module], type[nn.Module]] = {
    getattr(nn, fast.__name__): fast
    for fast in (Linear, Embedding, EmbeddingBag, *recurrent.CLASSES, *losses.CLASSES)
}


def _swap(model: Model, classes: dict[type[nn.Module], type[nn.Module]]) -> Model:
    if not isinstance(model, nn.Module):
        kind = type(model)
        raise TypeError(f"model is a {kind.__module__}.{kind.__name__}, not a torch.nn.Module")
    for module in model.modules():
        if type(module) in classes:
            module.__class__ = classes[type(module)]
    return model


def accelerate(model: Model) -> Model:
    """Make the recurrent, linear, embedding and loss modules of `model` use the kernels.

    Each module stays the same object and only changes class, so parameters, `state_dict` keys,
    hooks and optimizers are untouched. Subclasses of these modules are left alone. Returns `model`.
    """
    return _swap(model, _FAST)


def restore(model: Model) -> Model:
    """Undo `accelerate`, and return `model`."""
    return _swap(model, {fast: own for own, fast in _FAST.items()})
