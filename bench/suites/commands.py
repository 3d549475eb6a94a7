"""The other views and exports of a profile, each beside the fastest way to the like. Needs perf, samply, go and
inferno-collapse-perf."""

from harness import Bench, Command
from suites.profile_formats import short_go_build
from suites.profiles import cpython_profile

COLLAPSE = ["sh", "-c", 'perf script --no-inline -i "$0" | inferno-collapse-perf']
SAMPLY = ["samply", "import", "--save-only", "-o", "samply.json"]


def main(bench: Bench) -> None:
    go, cpython, function = short_go_build(bench), cpython_profile(bench), "_PyEval_EvalFrameDefault"
    report: Command = ["perf", "report", "--stdio", "--no-inline", "-i", go]
    collapse: Command = [*COLLAPSE, go]
    samply: Command = [*SAMPLY, go]
    races: list[tuple[Command, str, Command]] = [
        (["info", go], "perf report", [*report, "--no-children", "-g", "none", "--sort", "dso"]),
        (["report", "--by", "module", go], "perf report", [*report, "--no-children", "-g", "none", "--sort", "dso"]),
        (["report", "--tree", go], "perf report", [*report, "--children", "-g", "caller"]),
        (["report", "--inverted", go], "perf report", [*report, "--no-children", "-g", "callee"]),
        (["export", "--to", "folded", go], "perf script and inferno", collapse),
        (["export", "--to", "svg", go], "the same, without drawing", collapse),
        (["export", "--to", "html", go], "the same, without drawing", collapse),
        (["export", "--to", "firefox", go], "samply", samply),
        (["export", "--to", "perfetto", go], "samply", samply),
        (["annotate", function, cpython], "perf annotate", ["perf", "annotate", "--stdio", "-i", cpython, function]),
    ]
    for ours, peer_name, peer in races:
        bench.race(f"`{' '.join(map(str, ours[:-1]))}`", ours, peer_name, peer, 1)
