"""The web app: how long pages take with 20 raters at once, through `chartseal serve`, on 25,000 responses.

python benchmarks/web.py [SECONDS]
"""

import os
import random
import re
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np
import psutil
from evaluation import MODELS, RATERS, TASKS, make_tasks
from measure import serving

from chartseal.evaluation import answers, clinicians, exchange
from chartseal.evaluation.store import Store
from chartseal.release.tasks import Response
from chartseal.web import accounts
from chartseal.workspace import Workspace

PASSWORD = accounts.new_password()
HANDLES = [f"rater{number}" for number in range(RATERS)]
PACES = {"a sheet every 3 s": 1.0, "no pause at all": 0.0}
"""The pause before each of a sheet's two saves, and before it is handed in."""

waits: defaultdict[str, list[float]] = defaultdict(list)


class Person:
    """Makes the requests that a browser makes, on one connection."""

    def __init__(self, url: str, handle: str) -> None:
        self.connection, self.cookie = HTTPConnection(urlsplit(url).netloc), ""
        self.ask("", "/sign-in", hidden(self.ask("", "/sign-in")) | {"name": handle, "password": PASSWORD})
        self.connection.close()

    def ask(self, kind: str, path: str, fields: dict[str, str] | None = None) -> str:
        headers = {"Cookie": self.cookie, "Content-Type": "application/x-www-form-urlencoded"}
        started = time.perf_counter()
        self.connection.request("POST" if fields else "GET", path, fields and urlencode(fields), headers)
        response = self.connection.getresponse()
        page = response.read().decode()
        waits[kind].append(time.perf_counter() - started)
        if response.status not in (200, 303):
            sys.exit(f"{path} answered {response.status}")
        self.cookie = response.getheader("Set-Cookie", self.cookie).partition(";")[0]
        return page

    def grade(self, pause: float, until: float) -> None:
        time.sleep(random.uniform(0, 3 * pause))
        while time.monotonic() < until:
            page = self.ask("next sheet", "/grade")
            path = re.search(r'action="(/grade/[^"]+)', page)[1]
            fields = hidden(page) | dict.fromkeys(re.findall(r'name="(met\.[^"]+)', page), "yes")
            for kind, where in (("save", f"{path}/draft"), ("save", f"{path}/draft"), ("hand in", path)):
                time.sleep(random.uniform(0, 2 * pause))
                self.ask(kind, where, fields)
        self.connection.close()

    def coordinate(self, until: float) -> None:
        while time.monotonic() < until:
            for path in ("/coordinate", "/coordinate/agreement", "/tasks"):
                self.ask("coordinator", path)
                time.sleep(1)
        self.connection.close()


def hidden(page: str) -> dict[str, str]:
    return dict(re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', page))


def prepare(folder: Path) -> Workspace:
    store = Store(Workspace.create(folder, "Benchmark", "US", synthetic=True))
    tasks = make_tasks(TASKS, random.Random(0))
    exchange.add_tasks(store, tasks)
    answers.add(store, [Response(t.task_id, f"model-{n}", "An answer. " * 100) for t in tasks for n in range(MODELS)])
    for handle in HANDLES:
        details = {"name": handle, "licence": handle, "issuer": "none", "specialties": ("any",)}
        clinicians.register(store, clinicians.Clinician(handle=handle, **details))
        accounts.add(store.workspace, handle, ["clinician"], PASSWORD, must_change=False)
    accounts.add(store.workspace, "coordinator", ["coordinator"], PASSWORD, must_change=False)
    return store.workspace


def load(url: str, server: psutil.Process, seconds: float) -> None:
    *raters, coordinator = (Person(url, handle) for handle in (*HANDLES, "coordinator"))
    for title, pause in PACES.items():
        waits.clear()
        until, before = time.monotonic() + seconds, sum(server.cpu_times()[:2])
        with ThreadPoolExecutor(RATERS + 1) as threads:
            work = [threads.submit(rater.grade, pause, until) for rater in raters]
            for each in [*work, threads.submit(coordinator.coordinate, until)]:
                each.result()
        every = [wait for each in waits.values() for wait in each]
        cost = (sum(server.cpu_times()[:2]) - before) / len(every) * 1000
        print(
            f"{RATERS} raters, {title}: {len(every):,} requests, {cost:.1f} CPU-ms each, load {os.getloadavg()[0]:.1f}"
        )
        for kind, taken in (waits | {"all": every}).items():
            median, slow = np.percentile(taken, [50, 95]) * 1000
            print(f"  {kind:<12} median {median:4.0f} ms, 95% within {slow:4.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        workspace = prepare(Path(scratch, "workspace"))
        with serving(workspace.path) as (url, server):
            load(url, server, float(sys.argv[1]) if sys.argv[1:] else 30)
