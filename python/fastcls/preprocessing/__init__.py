"""From raw tables and texts to numbers."""

from typing import TYPE_CHECKING

from fastcls.extras import on_first_use

__all__ = ["Codes", "Column", "TableEncoder"]

if TYPE_CHECKING:
    from fastcls.preprocessing.columns import Column
    from fastcls.preprocessing.encoding import Codes
    from fastcls.preprocessing.table_encoder import TableEncoder
else:
    _MODULES = {"Codes": "encoding", "Column": "columns", "TableEncoder": "table_encoder"}
    __getattr__ = on_first_use(__name__, "estimators", _MODULES)
