"""Run a command, then print its wall time and peak RSS as a last line of JSON, and exit as it did.

Linux starts a child's peak RSS at its parent's, so the measuring parent must be a process as small as this.
"""

import json
import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.call(sys.argv[1:])
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit
    print("\n" + json.dumps({"seconds": seconds, "peak_rss_mib": peak / 2**20}))
    sys.exit(status)
