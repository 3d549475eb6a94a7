"""TRAPpy's interface, on any trace that proftrace reads: `from proftrace import trappy`."""

from ._parsers import Base, register_dynamic_ftrace, register_ftrace_parser, unregister_ftrace_parser
from ._plotter import LinePlot, plot_trace
from ._trace import BareTrace, FTrace, SysTrace

__all__ = [
    "BareTrace",
    "Base",
    "FTrace",
    "LinePlot",
    "SysTrace",
    "plot_trace",
    "register_dynamic_ftrace",
    "register_ftrace_parser",
    "unregister_ftrace_parser",
]
