"""A model as an ONNX graph. docs/onnx.md says what the graph takes and gives."""

from fastcls.extras import needs_extra

with needs_extra("onnx"):
    from fastcls.predictor.onnx.export import export

__all__ = ["export"]
