import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.decode.payloads import Payloads
from monitor.errors import UserError
from monitor.sources.files import base, csv_file
from monitor.sources.files.formats import open_file

PLAIN = "id,label\n1,a\n2,b\n"


def opened(tmp_path, content):
    path = tmp_path / "data"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return open_file(path, ["id", "label"])


def rows_of(file, paths=("id", "label")):
    """Each row's cells, or its line of JSON, by its number."""
    rows = {}
    for batch in file.batches(paths):
        if isinstance(batch.content, Payloads):
            spans = batch.content.records[["start", "stop"]].tolist()
            cells = [bytes(batch.content.data[start:stop]).strip() for start, stop in spans]
        else:
            cells = zip(*(batch.content[path].to_pylist() for path in paths), strict=True)
        rows |= dict(zip(batch.rows.tolist(), cells, strict=True)) | dict(batch.ragged)
    return rows


@pytest.fixture
def small_blocks(monkeypatch):
    for module in (base, csv_file):
        monkeypatch.setattr(module, "BLOCK_BYTES", 64)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.strip(),
        gzip.compress(PLAIN.encode()),
        gzip.compress(b"id,label\n1,a\n") + gzip.compress(b"2,b\n"),
        "\ufeff" + PLAIN,
        *(PLAIN.replace("\n", end) for end in ("\r\n", "\r", ",\n")),
        *(PLAIN.replace(",", separator) for separator in ";\t|"),
        "id,label\n1,a,\n2,b,\n",
        '"ID"," Label "\n"1","a"\n"2","b"\n',
        "Exported, by, hand, today\n\n" + PLAIN,
        "sep=;\nid;label\n1;a\n2;b\n",
        'label,note,id\na,"x, ""y""",1\nb,5" disk,2\n',
        b"id,label,name\n1,a,Jos\xe9\n2,b,\n",
    ],
)
def test_a_csv_is_read_however_it_was_saved(tmp_path, content):
    file = opened(tmp_path, content)
    assert list(rows_of(file).values()) == [("1", "a"), ("2", "b")]
    assert file.notes == []


def test_rows_keep_their_numbers_around_ragged_and_empty_ones(tmp_path, small_blocks):
    lines = [f"{n},a,b" if n % 7 < 3 else "" if n % 11 == 0 else f"{n},a" for n in range(3, 200)]
    rows = rows_of(opened(tmp_path, "\n".join(["title", "id,label", *lines])))
    ragged = "it has 3, and the header 2"
    assert rows == {
        n: ragged if n % 7 < 3 else ("", "") if n % 11 == 0 else (str(n), "a")
        for n in range(3, 200)
    }


def test_rows_that_a_stray_quote_swallows_are_noted(tmp_path):
    file = opened(tmp_path, 'id,label,note\n1,a,"oops\n2,b,\n3,a,fine"\n4,b,\n')
    assert len(rows_of(file)) == 2
    assert "line breaks inside quotes, which start no row: 2." in file.notes[0]


def test_json_lines_are_numbered_across_blocks(tmp_path, small_blocks):
    lines = {n: json.dumps({"id": n, "a": {"b": "x" * n}}).encode() for n in range(1, 99) if n % 5}
    text = b"\xef\xbb\xbf" + b"\r\n".join(lines.get(n, b"  ") for n in range(1, 99))
    file = opened(tmp_path, gzip.compress(text))
    assert file.names == ["id", "a", "a.b"]
    assert rows_of(file) == lines


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet_structs_are_dotted_paths(tmp_path, pack):
    table = pa.table({"txn": [{"id": 7, "to": {"land": "fr"}}, None], "Label": [True, False]})
    pq.write_table(table, tmp_path / "plain", row_group_size=1)
    file = opened(tmp_path, pack((tmp_path / "plain").read_bytes()))
    rows = rows_of(file, ["txn.id", "txn.to.land", "label"])
    assert rows == {1: (7, "fr", True), 2: (None, None, False)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "is empty"),
        (b"PK\x03\x04", "save the table as CSV"),
        (PLAIN.encode("utf-16"), "is not UTF-8"),
        ('[{"id": 1}]', "is one JSON array"),
        ('{\n  "id": 1\n}', "over many lines"),
        ("id,label,label\n1,a,b\n", '2 columns are named "label"'),
        (gzip.compress(PLAIN.encode() * 9)[:-12], "cannot be read"),
        (b"PAR1\x15 cut off", "cannot be read"),
        ('id,label\n1,"a\n' + "2,b\n" * 99, "a quote that is never closed"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, small_blocks, content, message):
    with pytest.raises(UserError, match=message):
        rows_of(opened(tmp_path, content))


def test_only_files_are_opened(tmp_path):
    with pytest.raises(UserError, match="is a folder or a pipe"):
        open_file(tmp_path)
    with pytest.raises(UserError, match="No such file"):
        open_file(tmp_path / "absent")
