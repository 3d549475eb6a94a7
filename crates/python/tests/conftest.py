import os
from pathlib import Path

import proftrace
import pytest

os.environ["MPLBACKEND"] = "agg"


@pytest.fixture
def trace_path():
    """Thread 10 runs on CPU 0 from 0 to 3 s and from 5 to 9 s. Thread 20 runs between, and on CPU 1 from 6 s on."""
    return Path(__file__).with_name("trace.txt")


@pytest.fixture
def recording(trace_path):
    return proftrace.open(trace_path)
