"""Entry point: `python <this folder>/__main__.py`, under any folder name, and not installed."""

import os
import sys
from pathlib import Path
from types import ModuleType


def main() -> None:
    # The folders above this one stay off `sys.path`: they may be another Python's site-packages.
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    for name, folder in (("bench", here.parent), ("bench.device", here)):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(folder)]

    if sys.argv[1:]:
        from bench.device.worker import work

        work(int(sys.argv[1]))
    else:
        from bench.device.agent import serve

        try:
            serve()
        except SystemExit as stop:
            if stop.code:
                raise
        # All is put back by now, and the host is waiting. Python's own exit takes 50 ms or more.
        os._exit(0)


if __name__ == "__main__":
    main()
