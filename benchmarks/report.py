"""`recallwatch report` against pandas and scikit-learn, on one joined CSV.

`python -m benchmarks.report ROWS` runs it alone.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import Cost, peak_bytes, repeating, scratch_folder
from tests.services import ROOT

CHUNK = 5000
_RATIOS = ("precision", "recall", "specificity", "f1", "accuracy")


def write_rows(path, rows):
    """A month of traffic, with the id, time, prediction, score and label of each row."""
    random, writer = np.random.default_rng(0), None
    for start in range(0, rows, 500_000):
        ids = np.arange(start, min(rows, start + 500_000))
        scores = random.beta(0.3, 0.9, len(ids)).round(6)
        times = np.datetime64("2026-01-01", "ms") + ids * (30 * 86_400_000 // rows)
        table = pa.table(
            {
                "id": ids,
                "time": np.datetime_as_string(times, timezone="UTC"),
                "prediction": (scores >= 0.5).astype(np.int8),
                "score": scores,
                "label": (random.random(len(ids)) < scores).astype(np.int8),
            }
        )
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        writer = writer or pyarrow.csv.CSVWriter(path, table.schema, write_options=options)
        writer.write_table(table)
    writer.close()


def run(*command):
    """The cost of a whole process, and the JSON that it printed."""
    started_at, peaks = time.perf_counter(), []
    with subprocess.Popen(
        [sys.executable, "-m", *command], cwd=ROOT, stdout=subprocess.PIPE
    ) as process:
        # Its own `ru_maxrss` would include this process's peak, which it inherits.
        with repeating(lambda: peaks.append(peak_bytes(process)), 0.05):
            output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} failed"
    seconds, cpu_seconds = time.perf_counter() - started_at, usage.ru_utime + usage.ru_stime
    return Cost(seconds, cpu_seconds, max(peaks)), json.loads(output)


def check(report, expected):
    chunks = report["models"][0]["chunks"]
    for chunk, other in zip(chunks, expected, strict=True):
        assert all(abs(chunk[name] - other[name]) < 1e-9 for name in _RATIOS), "the ratios differ"
        assert abs(chunk["roc_auc"] - other["roc_auc"]) < 0.002, "the AUCs differ"


def files(_broker, _topics, runs, rows=10_000_000):
    """A report on 10 million rows in chunks of 5,000, against pandas and scikit-learn."""
    costs = {"recallwatch": [], "same chunks": [], "matrix and AUC only": []}
    with scratch_folder() as folder:
        path = str(Path(folder) / "joined.csv")
        write_rows(path, rows)
        for _ in range(runs):
            cost, report = run("monitor", "report", path, f"--chunk={CHUNK}", "--format=json")
            costs["recallwatch"].append(cost)
            for name, scope in (("same chunks", "all"), ("matrix and AUC only", "least")):
                cost, expected = run("benchmarks.with_pandas", path, str(CHUNK), scope)
                costs[name].append(cost)
                check(report, expected)
    for name, ones in costs.items():
        print(
            f"  {name if name == 'recallwatch' else f'pandas, {name}':<28}"
            f"{statistics.median(cost.seconds for cost in ones):>7.1f} s"
            f"{statistics.median(cost.cpu_seconds for cost in ones):>7.1f} CPU s"
            f"{max(cost.peak_bytes for cost in ones) / 1e6:>7,.0f} MB peak",
            flush=True,
        )


if __name__ == "__main__":
    files(None, None, 1, int(sys.argv[1]))
