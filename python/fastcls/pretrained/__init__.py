"""Pretrained text encoders: reading one from the Hugging Face Hub or a folder, and training it."""

from fastcls.pretrained.loading import load_encoder
from fastcls.pretrained.module import TextEncoder

__all__ = ["TextEncoder", "load_encoder"]
