"""From raw tables and texts to numbers."""

from fastcls.extras import needs_extra

with needs_extra("estimators"):
    from fastcls.preprocessing.columns import Column
    from fastcls.preprocessing.table_encoder import Codes, TableEncoder

__all__ = ["Codes", "Column", "TableEncoder"]
