"""all-MiniLM-L6-v2 in ONNX Runtime, from the float32 and int8 files that Xenova publishes."""

import os

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

from bench.workloads.base import Trial
from bench.workloads.data import Array
from bench.workloads.encoding import Encoding

_FILES = {"float32": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}


def build(workload: Encoding) -> Trial:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", _FILES[workload.dtype])
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def states(ids: Array, mask: Array) -> Array:
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        return session.run(["last_hidden_state"], inputs)[0]

    return workload.padded_trial(states)
