"""Run by the Python that has TRAPpy: prints its frames of one trace as JSON."""

import json
import sys

import trappy

kind, path, *events = sys.argv[1:]
trappy.ftrace.GenericFTrace.disable_cache = True
trace = getattr(trappy, kind)(path, events=events)
frames = {name: getattr(trace, name).data_frame for name in trace.get_filters()}
tables = {name: frame.reset_index().to_dict("list") for name, frame in frames.items() if not frame.empty}
json.dump({"basetime": trace.basetime, "duration": trace.get_duration(), "tables": tables}, sys.stdout)
