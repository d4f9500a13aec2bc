import csv
import gzip
import os
from pathlib import Path

import pytest

from tests.services import ROOT

DATA = Path(os.environ.get("OUTSIDE_DATA", ROOT.parent / "shared" / "data"))


def outside_rows(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not distributed with the project; set OUTSIDE_DATA to its folder")
    with gzip.open(DATA / name, "rt") as file:
        return list(csv.DictReader(file))
