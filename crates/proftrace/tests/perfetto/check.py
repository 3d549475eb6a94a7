"""usage: check.py TRACE

Decodes a trace with the classes of the perfetto package and prints what it holds as JSON. It fails where Perfetto
would drop data: on an id that was not interned, a track that was not described, or an end without a begin.
"""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as classes

FRAME_TIMELINE = 76


def assert_known(message: Any) -> None:
    assert all(field.field_number == FRAME_TIMELINE for field in UnknownFieldSet(message)), message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                assert_known(inner)


class Checker:
    def __init__(self) -> None:
        self.interned: dict[int, dict[tuple[str, int], Any]] = defaultdict(dict)
        self.cleared: set[int] = set()
        self.marks: dict[int, list[tuple[int, int]]] = {0: []}
        self.found: dict[str, Any] = {key: Counter() for key in ["events", "slices", "stacks"]}
        self.found |= {"threads": {}, "processes": {}, "switches": []}

    def add(self, packet: Any) -> None:
        sequence = packet.trusted_packet_sequence_id
        assert sequence
        if packet.sequence_flags & packet.SEQ_INCREMENTAL_STATE_CLEARED:
            self.cleared.add(sequence)
            self.interned[sequence].clear()
        if packet.sequence_flags & packet.SEQ_NEEDS_INCREMENTAL_STATE or packet.HasField("interned_data"):
            assert sequence in self.cleared
        interned = self.interned[sequence]
        for table, entries in packet.interned_data.ListFields():
            interned.update({(table.name, entry.iid): entry for entry in entries})
        self.found["threads"].update({thread.tid: thread.name for thread in packet.process_tree.threads})
        self.found["processes"].update({process.pid: process.cmdline[0] for process in packet.process_tree.processes})
        self.add_bundle(packet.ftrace_events)
        if packet.HasField("track_descriptor"):
            assert packet.track_descriptor.parent_uuid in self.marks
            self.marks[packet.track_descriptor.uuid] = []
        if packet.HasField("track_event"):
            event = packet.track_event
            self.marks[event.track_uuid].append((packet.timestamp, event.type))
            if event.type in (event.TYPE_SLICE_BEGIN, event.TYPE_INSTANT):
                self.found["slices"][interned["event_names", event.name_iid].name] += 1
        if packet.perf_sample.callstack_iid:
            stack = interned["callstacks", packet.perf_sample.callstack_iid]
            frames = [interned["frames", iid] for iid in stack.frame_ids]
            assert all(("mappings", frame.mapping_id) in interned for frame in frames)
            names = [interned["function_names", frame.function_name_id].str.decode() for frame in frames]
            self.found["stacks"][";".join(names)] += 1

    def add_bundle(self, bundle: Any) -> None:
        self.found["events"].update(["sched_switch"] * len(bundle.compact_sched.switch_timestamp))
        for event in bundle.event:
            self.found["events"][event.generic.event_name or event.WhichOneof("event")] += 1
            if event.HasField("sched_switch"):
                switch = event.sched_switch
                row = [event.timestamp, bundle.cpu, switch.prev_pid, switch.prev_state, switch.next_comm]
                self.found["switches"].append(row)

    def finish(self) -> dict[str, Any]:
        for marks in self.marks.values():
            depth = 0
            for _, kind in sorted(marks, key=lambda mark: mark[0]):
                depth += (kind == classes.TrackEvent.TYPE_SLICE_BEGIN) - (kind == classes.TrackEvent.TYPE_SLICE_END)
                assert depth >= 0
        self.found["switches"].sort()
        return self.found


if __name__ == "__main__":
    trace = classes.Trace.FromString(Path(sys.argv[1]).read_bytes())
    assert_known(trace)
    checker = Checker()
    for each in trace.packet:
        checker.add(each)
    print(json.dumps(checker.finish()))
