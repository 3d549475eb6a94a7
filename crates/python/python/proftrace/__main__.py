"""The proftrace command."""

import signal
import sys

from . import _native


def main() -> None:
    # Python's own handler would hold Ctrl-C back until the command is over.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run(["proftrace" if __name__ == "__main__" else sys.argv[0], *sys.argv[1:]]))


if __name__ == "__main__":
    main()
