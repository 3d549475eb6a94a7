"""The kinds of table that a trace can have."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import ClassVar

import pandas

from ._frames import column_names

_LEAVING_IDLE = 2**32 - 1
_MASK_DIGITS = 8


class Base:
    """One table of a trace. A subclass names its event, and may rework `data_frame` in `finalize_object`."""

    unique_word: ClassVar[str]
    name: ClassVar[str]
    pivot: str | None = None
    """The column by which plots group the rows."""
    renames: ClassVar[dict[str, str]] = {}

    def __init__(self, parse_raw: bool = False) -> None:
        self._frame: pandas.DataFrame | None = None
        self._build: Callable[[], pandas.DataFrame] = pandas.DataFrame

    @property
    def data_frame(self) -> pandas.DataFrame:
        """It is built on first use."""
        if self._frame is None:
            self._frame = self._build()
            if not self._frame.empty:
                if self.renames:
                    self._frame.columns = column_names(self.renames.get(name, name) for name in self._frame.columns)
                self.finalize_object()
        return self._frame

    @data_frame.setter
    def data_frame(self, frame: pandas.DataFrame) -> None:
        self._frame = frame

    def finalize_object(self) -> None:
        pass

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_frame": self.data_frame, "_build": pandas.DataFrame}


class _CpuIdle(Base):
    def finalize_object(self) -> None:
        if "state" in self.data_frame:
            self.data_frame["state"] = self.data_frame["state"].replace(_LEAVING_IDLE, -1)


class _CpuMask(Base):
    def finalize_object(self) -> None:
        if "cpus" in self.data_frame:
            self.data_frame["cpus"] = self.data_frame["cpus"].astype(str).str.zfill(_MASK_DIGITS)


class _F2fsSyncExit(Base):
    def finalize_object(self) -> None:
        """Older kernels print `ino = 71, checkpoint is needed`, which reads as one value."""
        frame = self.data_frame
        if "inode" in frame and not pandas.api.types.is_numeric_dtype(frame["inode"]):
            parts = frame["inode"].astype(str).str.extract(r"(\d+)(?:, checkpoint is (.*))?")
            frame["inode"] = pandas.to_numeric(parts[0])
            frame.insert(list(frame.columns).index("inode") + 1, "checkpoint", parts[1])


PARSERS: dict[str, dict[str, type[Base]]] = {"thermal": {}, "sched": {}, "all": {}}


def word_of(parser: type[Base]) -> str:
    return parser.unique_word.strip().removesuffix(":")


def make_parser(name: str, word: str, base: type[Base] = Base, **members: object) -> type[Base]:
    return type(name, (base,), {"name": name, "unique_word": word, **members})


def register_ftrace_parser(cls: type[Base], scope: str = "all") -> None:
    """Give every trace that is opened from now on a table of this kind."""
    if scope not in PARSERS:
        raise ValueError(f"the scope must be one of {', '.join(PARSERS)}")
    for hook in ("generate_data_dict", "create_dataframe"):
        if hasattr(cls, hook):
            raise TypeError(f"{hook} would never be called, since lines are parsed natively; use finalize_object")
    if not re.fullmatch(r"[^\s:]+", word_of(cls)):
        raise ValueError(f"{cls.unique_word!r} must be an event's name, or a word that messages start with")
    if not hasattr(cls, "name"):
        cls.name = word_of(cls)
    PARSERS[scope][cls.name] = cls


def register_dynamic_ftrace(
    class_name: str, unique_word: str, scope: str = "all", parse_raw: bool = False, pivot: str | None = None
) -> type[Base]:
    """Register a table of `key=value` fields. `MyEvent` becomes `trace.my_event`."""
    parser = make_parser(re.sub(r"(?<=.)[A-Z]+", r"_\g<0>", class_name).lower(), unique_word, pivot=pivot)
    register_ftrace_parser(parser, scope)
    return parser


def unregister_ftrace_parser(ftrace_parser: type[Base]) -> None:
    for parsers in PARSERS.values():
        if parsers.get(ftrace_parser.name) is ftrace_parser:
            del parsers[ftrace_parser.name]


def _built_in(
    scope: str,
    name: str,
    event: str = "",
    pivot: str | None = None,
    base: type[Base] = Base,
    renames: dict[str, str] | None = None,
) -> None:
    register_ftrace_parser(make_parser(name, f"{event or name}:", base, pivot=pivot, renames=renames or {}), scope)


_built_in("thermal", "thermal", "thermal_temperature", "id")
_built_in("thermal", "thermal_governor", "thermal_power_allocator", "thermal_zone_id")
_built_in("thermal", "pid_controller", "thermal_power_allocator_pid", "thermal_zone_id")
_built_in("thermal", "cpu_in_power", "thermal_power_cpu_get_power", "cpus")
_built_in("thermal", "cpu_out_power", "thermal_power_cpu_limit", "cpus")
_built_in("thermal", "devfreq_in_power", "thermal_power_devfreq_get_power")
_built_in("thermal", "devfreq_out_power", "thermal_power_devfreq_limit")

for _name in ("sched_switch", "sched_wakeup", "sched_wakeup_new", "sched_migrate_task"):
    _built_in("sched", _name)
_built_in("sched", "sched_load_avg_cpu", pivot="cpu")
_built_in("sched", "sched_load_avg_task", pivot="pid")
_built_in("sched", "sched_load_avg_sg", pivot="cpus", base=_CpuMask)
_built_in("sched", "sched_contrib_scale_factor", "sched_contrib_scale_f")
_built_in("sched", "cpu_frequency", pivot="cpu", renames={"cpu_id": "cpu", "state": "frequency"})
_built_in("sched", "cpu_capacity", pivot="cpu", renames={"cpu_id": "cpu", "state": "capacity"})

_built_in("all", "cpu_idle", pivot="cpu_id", base=_CpuIdle)
_built_in("all", "clock_enable", renames={"name": "clk_name"})
_built_in("all", "clock_disable", renames={"name": "clk_name"})
_built_in("all", "clock_set_rate", renames={"name": "clk_name", "state": "rate"})
for _name in ("ext4_da_write_begin", "ext4_da_write_end", "ext4_sync_file_enter", "ext4_sync_file_exit"):
    _built_in("all", _name, renames={"ino": "inode"})
for _name in ("f2fs_write_begin", "f2fs_write_end", "f2fs_sync_file_enter"):
    _built_in("all", _name, renames={"ino": "inode"})
_built_in("all", "f2fs_sync_file_exit", base=_F2fsSyncExit, renames={"ino": "inode"})
_built_in("all", "sys_enter", renames={"id": "nr"} | {f"args{index}": f"arg{index}" for index in range(6)})
_built_in("all", "sys_exit", renames={"id": "nr"})
for _name in ("function", "funcgraph_entry", "funcgraph_exit", "tracing_mark_write"):
    _built_in("all", _name)
