"""Runs an exported file as a user without fastcls would: by its metadata and input types alone."""

import json
import unicodedata

import numpy as np
import onnx
import onnxruntime
import pandas as pd


def open_session(path):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def metadata(session):
    return session.get_modelmeta().custom_metadata_map


def table_inputs(session, frame):
    inputs = {}
    described = json.loads(metadata(session)["inputs"])
    for own, description in zip(session.get_inputs(), described, strict=True):
        column = frame[description["column"]]
        if own.type == "tensor(string)":
            inputs[own.name] = column.astype("string").fillna("").to_numpy(object)
        elif len(own.shape) == 2:
            inputs[own.name] = np.stack(column).astype(float)
        elif description["takes"] == "seconds since midnight":
            inputs[own.name] = pd.to_timedelta(column).dt.total_seconds().to_numpy()
        elif column.dtype.kind == "m":
            inputs[own.name] = column.dt.total_seconds().to_numpy()
        elif column.dtype.kind == "M":
            since = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
            inputs[own.name] = since.dt.total_seconds().to_numpy()
        else:
            inputs[own.name] = column.to_numpy(float, na_value=np.nan)
    return inputs


def padded(rows, left=False):
    ids = np.full((len(rows), max(map(len, rows), default=0)), -7)  # Padding is never looked up.
    mask = np.zeros_like(ids)
    for i, row in enumerate(rows):
        place = slice(ids.shape[1] - len(row), None) if left else slice(len(row))
        ids[i, place], mask[i, place] = row, 1
    return {"input_ids": ids, "attention_mask": mask}


def token_ids(session, rows):
    known = metadata(session)
    if "vocabulary" in known:
        ids = {token: i for i, token in json.loads(known["vocabulary"])}
        if json.loads(known["strip"]):
            rows = [unicodedata.normalize("NFC", r).strip() if type(r) is str else r for r in rows]
        return [[ids.get(token, 0) for token in row or ()] for row in rows]
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(known["tokenizer"])
    texts = [known["prefix"] + (text or "") for text in rows]
    texts = [text.lower() for text in texts] if json.loads(known["lowercase"]) else texts
    return [tokenizer.encode(text).ids for text in texts]


def inputs_of(session, X):
    is_table = "inputs" in metadata(session)
    return table_inputs(session, X) if is_table else padded(token_ids(session, X))


def run(session, inputs):
    return session.run(["probabilities"], inputs)[0]
