"""From raw tables and texts to numbers."""

from typing import TYPE_CHECKING

from fastcls.data.column import Column
from fastcls.data.encoding import Codes
from fastcls.extras import on_first_use

__all__ = ["Codes", "Column", "TableEncoder", "TextEmbedder"]

if TYPE_CHECKING:
    from fastcls.preprocessing.table_encoder import TableEncoder
    from fastcls.preprocessing.text_embedder import TextEmbedder
else:
    __getattr__ = on_first_use(
        __name__, "estimators", {"TableEncoder": "table_encoder", "TextEmbedder": "text_embedder"}
    )
