import csv
import json

import pytest

from monitor.cli import main


@pytest.fixture
def write(tmp_path):
    """Saves text, or rows as CSV or JSON Lines."""

    def save(name, content):
        path = tmp_path / name
        if isinstance(content, str):
            path.write_text(content)
        elif name.endswith(".jsonl"):
            path.write_text("".join(json.dumps(row) + "\n" for row in content))
        else:
            with path.open("w", newline="") as file:
                writer = csv.DictWriter(file, list(content[0]))
                writer.writeheader()
                writer.writerows(content)
        return path

    return save


@pytest.fixture
def run(capsys):
    """The exit code, standard output and standard error."""

    def run_report(*arguments):
        try:
            code = main(["report", *map(str, arguments)])
        except SystemExit as exit:
            code = exit.code
        return code, *capsys.readouterr()

    return run_report


@pytest.fixture
def report(run):
    def as_json(*arguments, step=1000):
        code, output, errors = run(*arguments, "--format=json", *[f"--step={step}"] * bool(step))
        assert code == 0, errors
        return json.loads(output)

    return as_json


@pytest.fixture
def refusal(run):
    def message(*arguments):
        code, output, errors = run(*arguments)
        assert (code, output) == (1, "")
        return errors

    return message
