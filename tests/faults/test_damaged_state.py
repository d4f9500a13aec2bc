"""State that cannot be trusted is refused, and never opened empty."""

import contextlib
import random
import shutil
import sqlite3

import pytest

from monitor.errors import UserError
from tests.support.engine import Engine
from tests.support.examples import MATRIX

DATABASE, LOG, JOURNAL = "state.sqlite", "state.sqlite-wal", "00000001.rows"


@pytest.fixture(params=["stopped", "killed"])
def folder(request, tmp_path):
    engine = Engine(tmp_path / "running").score(MATRIX).predict("waiting", 1)
    if request.param == "stopped":
        engine.folder.close()
    shutil.copytree(tmp_path / "running", tmp_path / "fraud")
    engine.folder.close()
    return tmp_path / "fraud"


def opens_whole(folder):
    """Returns False if it is refused with the way out. Fails on anything else."""
    try:
        engine = Engine(folder)
    except UserError as error:
        message = str(error)
    else:
        assert engine.label("waiting", 0).matrix() == MATRIX | {("0", "1"): 21}
        engine.folder.close()
        return True
    assert message.startswith(f"{folder}: the state ")
    assert "move" in message
    return False


def test_undamaged_state_opens(folder):
    assert opens_whole(folder)


@pytest.mark.parametrize("name", [DATABASE, LOG, JOURNAL])
@pytest.mark.parametrize("damage", ["deleted", "emptied", "halved", "overwritten"])
def test_a_damaged_file_is_refused_each_time(name, damage, folder):
    path = folder / (name if (folder / name).exists() else DATABASE)
    content = path.read_bytes()
    path.unlink()
    if damage != "deleted":
        size = {"emptied": 0, "halved": len(content) // 2}.get(damage)
        path.write_bytes(
            random.Random(0).randbytes(len(content)) if size is None else content[:size]
        )
    # After a kill, the write-ahead log may hold a newer copy of every page that was hit.
    may_be_harmless = name == DATABASE and (folder / LOG).exists()
    assert (not opens_whole(folder) and not opens_whole(folder)) or may_be_harmless


def test_a_flipped_bit_is_refused_or_harmless(folder, tmp_path, is_campaign, note):
    rng, refused, trials = random.Random(0), 0, 1500 if is_campaign else 60
    for _ in range(trials):
        copy = shutil.copytree(folder, tmp_path / "copy")
        path = rng.choice([path for path in sorted(copy.iterdir()) if path.name != "last-commit"])
        content = bytearray(path.read_bytes())
        used = [index for index, byte in enumerate(content) if byte]
        content[rng.choice(used)] ^= 1 << rng.randrange(8)
        path.write_bytes(content)
        refused += not opens_whole(copy)
        shutil.rmtree(copy)
    assert refused > trials // 2
    note(f"{refused} of {trials} refused, the rest harmless")


def test_a_newer_format_is_refused_by_the_daemon(new_daemon):
    daemon = new_daemon({"fraud": {}}).start()
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.state_dir / "fraud" / DATABASE)) as database:
        database.execute("PRAGMA user_version = 2")
    assert daemon.start(wait=False).process.wait(60) == 1
    assert daemon.log_path.read_text().endswith(
        "the state has format 2, and this release reads up to 1. "
        "Run the newer release that wrote it, or move the folder away.\n"
    )
