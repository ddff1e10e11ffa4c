"""Timing calls and whole commands, with the local server's share of the work."""

import json
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np
import psutil

from pathrec.api.server import local_server

# Reports its own peak: that of a forked child would start from this process's.
MEASURED = """
import atexit, re, sys
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr))
from pathrec.cli.main import main
main()
"""


class Cost(NamedTuple):
    wall: float
    cpu: float  # of the client and the server together

    def __str__(self):
        return f"{self.wall:.2f} s ({self.cpu:.2f} s of CPU)"

    def over(self, other):
        return f"{self.wall / other.wall:.3g} ({self.cpu / other.cpu:.3g} in CPU)"


def clocks():
    server = psutil.Process(local_server()._state()["pid"]).cpu_times()
    return np.array([time.perf_counter(), sum(psutil.Process().cpu_times()[:4]) + server.user + server.system])


def timed(work, *arguments, **options):
    start = clocks()
    work(*arguments, **options)
    return Cost(*(clocks() - start))


def command(*arguments):
    """The cost, peak megabytes and JSON of a command in a new process."""
    start = clocks()
    done = subprocess.run([sys.executable, "-c", MEASURED, *arguments, "--json"], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(*(clocks() - start)), int(done.stderr.split()[-1]) / 1024, json.loads(done.stdout)
