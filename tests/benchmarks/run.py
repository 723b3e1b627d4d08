"""Every speed benchmark, as Markdown: python tests/benchmarks/run.py [FAMILY...].

Each family runs in a process of its own with one thread. Use an idle machine.
"""

import os
import platform
import subprocess
import sys
from pathlib import Path

THREADS = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"]


def main(families):
    found = sorted(Path(__file__).parent.glob("*_speed.py"))
    scripts = {path.stem.removesuffix("_speed"): path for path in found}
    scripts["interfaces"] = scripts.pop("interfaces")  # the longest goes last
    if unknown := set(families) - set(scripts):
        return f"There is no family {min(unknown)!r}. Use {', '.join(scripts)}."
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    environment = os.environ | dict.fromkeys(THREADS, "1")
    failed = []
    for family in families or scripts:
        print(f"\n## {family}\n", flush=True)
        if subprocess.run([sys.executable, scripts[family]], env=environment).returncode:
            failed.append(family)
    return f"Failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
