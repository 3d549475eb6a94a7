"""usage: encode.py TEXT OUT [deflate|zstd]

Encodes a trace in protobuf's text format with the classes of the perfetto package, which are independent of proftrace.
"""

import subprocess
import sys
import zlib
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as classes

# The package lacks the frame timeline, which Android declares as an extension. Fields count from 1.
OUTCOME = ["present_type", "on_time_finish", "gpu_composition", "jank_type"]
DISPLAY = ["cookie", "token", "pid"]
SURFACE = ["cookie", "token", "display_frame_token", "pid", "layer_name"]
FRAME_MESSAGES = {
    "expected_display": DISPLAY,
    "actual_display": DISPLAY + OUTCOME,
    "expected_surface": SURFACE,
    "actual_surface": SURFACE + OUTCOME,
    "end": ["cookie"],
}


def declare_frame_timeline() -> None:
    file = descriptor_pb2.FileDescriptorProto(name="frames.proto", dependency=[classes.DESCRIPTOR.name])
    event = file.message_type.add(name="FrameEvent")
    for number, (name, fields) in enumerate(FRAME_MESSAGES.items(), 1):
        event.field.add(name=name, number=number, type="TYPE_MESSAGE", type_name=f".{name}")
        message = file.message_type.add(name=name)
        for position, field in enumerate(fields, 1):
            message.field.add(name=field, number=position, type="TYPE_STRING" if "name" in field else "TYPE_INT64")
    packet = f".{classes.TracePacket.DESCRIPTOR.full_name}"
    file.extension.add(name="frame", number=76, type="TYPE_MESSAGE", type_name=".FrameEvent", extendee=packet)
    descriptor_pool.Default().Add(file)
    message_factory.GetMessageClassesForFiles([file.name], descriptor_pool.Default())


def compress(trace: classes.Trace, method: str) -> classes.Trace:
    """Leaves the first packet as it is and wraps the others in threes."""
    wrapped = classes.Trace(packet=trace.packet[:1])
    for start in range(1, len(trace.packet), 3):
        group = classes.Trace(packet=trace.packet[start : start + 3]).SerializeToString()
        if method == "deflate":
            wrapped.packet.add(compressed_packets=zlib.compress(group))
        else:
            packed = subprocess.run(["zstd", "-c"], input=group, capture_output=True, check=True).stdout
            wrapped.packet.add(zstd_compressed_packets=packed)
    return wrapped


if __name__ == "__main__":
    declare_frame_timeline()
    parsed = text_format.Parse(Path(sys.argv[1]).read_text(), classes.Trace())
    Path(sys.argv[2]).write_bytes((compress(parsed, sys.argv[3]) if sys.argv[3:] else parsed).SerializeToString())
