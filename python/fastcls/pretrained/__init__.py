"""Pretrained text encoders: reading one from the Hugging Face Hub or a folder, and training it."""

from fastcls.predictor.encoder import Encoder
from fastcls.pretrained.loading import load_encoder
from fastcls.pretrained.module import TextEncoder

__all__ = ["Encoder", "TextEncoder", "load_encoder"]
