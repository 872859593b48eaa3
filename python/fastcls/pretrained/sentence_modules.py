"""What a sentence-transformers model adds to its transformer: pooling, projections and a prompt."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from fastcls.data.messages import listed, quoted
from fastcls.pretrained.architecture import Builder
from fastcls.pretrained.checkpoint import Checkpoint
from fastcls.pretrained.files import Folder

# The `mode` of the layer `pool_tokens`, by the old and the new name in a Pooling's config.json.
_POOLINGS = {
    "cls_token": "cls",
    "cls": "cls",
    "mean_tokens": "mean",
    "mean": "mean",
    "max_tokens": "max",
    "max": "max",
}
_ACTIVATIONS = {"Identity": "identity", "Tanh": "tanh", "ReLU": "relu", "GELU": "gelu"}


class SentenceModules(NamedTuple):
    """The settings of a model's `modules.json`. The defaults are for a model without that file.

    Attributes:
        projections: The folders of its Dense modules.
        pools_prompt: Whether the prompt's tokens count in the pooling.
    """

    pooling: str = "mean"
    projections: tuple[str, ...] = ()
    normalize: bool = False
    max_length: int | None = None
    lowercase: bool = False
    prompt: str = ""
    pools_prompt: bool = True

    @classmethod
    def read(cls, files: Folder) -> Self:
        if not (modules := files.json("modules.json", [])):
            return cls()
        kinds = [_kind(module["type"]) for module in modules]
        folders = [f"{module['path']}/" for module in modules]
        count, normalize = kinds.count("Dense"), kinds[-1] == "Normalize"
        if kinds != ["Transformer", "Pooling", *["Dense"] * count, *["Normalize"] * normalize]:
            raise ValueError(
                f"its modules are {listed(kinds)}, but fastcls reads a Transformer and a Pooling, "
                "then any Dense modules, then a Normalize"
            )
        if folders[0] not in ("/", "./"):
            raise ValueError(f"its Transformer is in {quoted(folders[0])}, not beside modules.json")
        pooling = files.json(f"{folders[1]}config.json")
        transformer = files.json("sentence_bert_config.json", {})
        model = files.json("config_sentence_transformers.json", {})
        prompt = model.get("default_prompt_name")
        return cls(
            _pooling_mode(pooling),
            tuple(folders[2 : 2 + count]),
            normalize,
            transformer.get("max_seq_length"),
            bool(transformer.get("do_lower_case")),
            model["prompts"][prompt] if prompt else "",
            pooling.get("include_prompt", True),
        )

    def add_projections(self, files: Folder, builder: Builder, width: int) -> None:
        """Append the Dense modules to layers that end in vectors of this `width`."""
        for i, folder in enumerate(self.projections):
            config, checkpoint = files.json(f"{folder}config.json"), Checkpoint(files, folder)
            function = config.get("activation_function", "torch.nn.Tanh")
            if not function.startswith("torch.nn.") or _last(function) not in _ACTIVATIONS:
                raise ValueError(
                    f"its Dense module has the activation {quoted(function)}, "
                    f"not one of {listed(_ACTIVATIONS)}"
                )
            if config.get("use_residual"):
                raise ValueError("its Dense module has a residual, which fastcls does not read")
            weight = checkpoint.read("linear.weight", config["out_features"], width)
            width = len(weight)
            has_bias = config.get("bias", True)
            bias = (
                checkpoint.read("linear.bias", width) if has_bias else np.zeros_like(weight[:, 0])
            )
            inputs = builder.layers[-1].name, {"weight": weight, "bias": bias}
            activation = _ACTIVATIONS[_last(function)]
            builder.add("dense", f"projections.{i}", *inputs, activation=activation)


def _last(dotted_name: str) -> str:
    return dotted_name.rpartition(".")[2]


def _kind(class_name: str) -> str:
    """A repository's own class keeps its full name, so it is never taken for the library's."""
    return _last(class_name) if class_name.startswith("sentence_transformers.") else class_name


def _pooling_mode(config: Mapping[str, Any]) -> str:
    flagged = [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    modes = config.get("pooling_mode") or [key.removeprefix("pooling_mode_") for key in flagged]
    modes = [modes] if isinstance(modes, str) else modes
    if len(modes) != 1 or modes[0] not in _POOLINGS:
        raise ValueError(
            f"it pools by {listed(modes) or 'nothing'}, but fastcls reads one of 'mean', 'cls' "
            "and 'max'"
        )
    return _POOLINGS[modes[0]]
