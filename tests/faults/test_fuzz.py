import os
import subprocess
import sys

from tests.services import ROOT


def test_compiled_code_never_reads_out_of_bounds(tmp_path, is_campaign, note):
    rounds = 200_000 if is_campaign else 4000
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.support.fuzz", str(rounds)]
    result = subprocess.run(command, cwd=ROOT, env=checked, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    note(f"{rounds:,} each of events, request bodies and Kafka batches")
