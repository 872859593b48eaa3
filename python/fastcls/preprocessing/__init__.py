"""From raw tables and texts to numbers."""

from typing import TYPE_CHECKING

from fastcls.data.column import Column
from fastcls.data.encoding import Codes
from fastcls.extras import on_first_use

__all__ = ["Codes", "Column", "TableEncoder"]

if TYPE_CHECKING:
    from fastcls.preprocessing.table_encoder import TableEncoder
else:
    __getattr__ = on_first_use(__name__, "estimators", {"TableEncoder": "table_encoder"})
