"""A pickle of a format 1 text model asks for this module first. The import says what to do."""

import fastcls.preprocessing.columns  # noqa: F401
