"""How long `taskgrove explore` takes to follow a change of prior, beside its first fit.

    python benchmarks/explore.py

It starts the command on bikeshare, and sends it the page's own requests. A change is timed until
the new fit, its held-out loss and all four figures have arrived.
"""

import json
import os
import re
import subprocess
import sys
import time
from http.client import HTTPConnection
from statistics import median

VALUES = [
    *(("scale", "HalfNormal", [value]) for value in (0.5, 0.1, 2.0)),
    *(("root_scale", "HalfNormal", [value]) for value in (0.3, 3.0)),
    *(("noise", "HalfNormal", [value]) for value in (0.2, 2.0)),
    *(("spread", "fixed", [value]) for value in (0.2, 1.2)),
    *(("correlation", "LKJ", [value]) for value in (20, 500)),
]
FAMILIES = [("scale", family, None) for family in ("Gamma", "LogNormal", "HalfCauchy")]


def main():
    command = [sys.executable, "-c", "from taskgrove._cli.commands import main; main()", "explore"]
    os.environ["JAX_COMPILATION_CACHE_DIR"] = ""  # so that the first fit compiles
    with subprocess.Popen([*command, "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
        port, version = int(re.search(r":(\d+)/", server.stdout.readline())[1]), None

        def timed(**request):
            nonlocal version
            started, results = time.perf_counter(), None
            while True:
                connection = HTTPConnection("127.0.0.1", port)
                connection.request("POST", "/", json.dumps(request | {"version": version}))
                state = json.load(connection.getresponse())
                assert not state["error"], state["error"]
                request, version, results = {}, state["version"], state["results"] or results
                if not state["busy"]:
                    return time.perf_counter() - started, float(results["now"]["seconds"])

        def changes(settings):
            return [timed(do="prior", field=a, family=b, values=c) for a, b, c in settings]

        try:
            first = timed()
            found = {"A new value": changes(VALUES), "A new family": changes(FAMILIES)}
            found["A family used before"] = changes(FAMILIES)
        finally:
            server.terminate()

    print(f"First view {first[0]:.2f} s, of which the fit {first[1]:.2f} s")
    for name, times in found.items():
        views, fits = zip(*times, strict=True)
        print(
            f"{name}: view {median(views):.2f} s (at most {max(views):.2f}), fit {median(fits):.2f}"
            f" s. View / first view {median(views) / first[0]:.3f}, fit / first fit "
            f"{median(fits) / first[1]:.3f}, view / first fit {median(views) / first[1]:.3f}"
        )


if __name__ == "__main__":
    main()
