"""CPU profiles and system traces as SQL tables and dataframes.

`open` reads any file that the command reads. The modules `trappy`, `plot` and `batch` are imported on their own.
"""

from ._native import VERSION, Error, FormatError, QueryError
from ._recording import DamageWarning, Recording, open
from ._table import Table

__all__ = ["DamageWarning", "Error", "FormatError", "QueryError", "Recording", "Table", "open"]
__version__ = VERSION
