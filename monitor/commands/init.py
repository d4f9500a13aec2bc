"""`recallwatch init`."""

import argparse
import contextlib
import os
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from monitor.commands.arguments import Commands, given_settings, take_seconds, take_task_flags
from monitor.errors import UserError

_ANSWERS = (
    "--id",
    "--label-id",
    "--prediction",
    "--label",
    "--positive",
    "--threshold",
    "--horizon",
)


def add_to(commands: Commands) -> None:
    init = commands.add_parser(
        "init",
        help="write a config from samples of your events",
        description="Samples two topics, one shared topic or files, and writes a config. "
        "On a terminal it asks where it is unsure; elsewhere it marks each GUESS.",
        epilog="For a secured cluster or a registry, give --base, or variables such as "
        "RECALLWATCH_KAFKA__SASL__PASSWORD. No secret is written.",
    )
    init.set_defaults(command=_init)
    init.add_argument("predictions", metavar="PREDICTIONS", help="a topic, or with --files a file")
    init.add_argument("labels", metavar="LABELS", nargs="?", help="default: the same one")
    init.add_argument("--files", action="store_true", help="read CSV, JSON Lines or Parquet files")
    init.add_argument("--kafka", metavar="HOST:PORT", help="default: localhost:9092")
    init.add_argument("--registry", metavar="URL", help="the schema registry")
    init.add_argument("--base", metavar="CONFIG", type=Path, help="take `kafka` from this config")
    init.add_argument("--task", metavar="NAME", help="default: from the predictions' name")
    init.add_argument(
        "-o", "--output", metavar="FILE", type=Path, default="recallwatch.yaml",
        help="default: %(default)s",
    )  # fmt: skip
    init.add_argument("--force", action="store_true", help="overwrite the file if it exists")
    init.add_argument("--no-input", action="store_true", help="never ask, even on a terminal")
    take_seconds(init)
    take_task_flags(init.add_argument_group("what you already know"), _ANSWERS)


def _init(arguments: argparse.Namespace) -> None:
    ask = input if sys.stdin.isatty() and sys.stdout.isatty() and not arguments.no_input else None
    output: Path = arguments.output
    may_overwrite = arguments.force or _ask_to_overwrite(output, ask)

    from monitor.config.task import STREAMS
    from monitor.config.text import as_yaml, printable
    from monitor.connect.config_file import render
    from monitor.connect.draft import Draft
    from monitor.connect.inference import infer_from_files, infer_from_topics
    from monitor.connect.kafka_settings import read_kafka_settings
    from monitor.daemon.logs import quiet_libraries

    quiet_libraries()
    names = arguments.predictions, arguments.labels or arguments.predictions
    sources = dict(zip(STREAMS, names, strict=True))
    task = arguments.task or _task_name(arguments.predictions, arguments.files)
    draft = Draft(task, given_settings(arguments), ask)
    print(f"Sampling {' and '.join(dict.fromkeys(names))}.", flush=True)
    if arguments.files:
        kafka, findings = None, infer_from_files(draft, sources, arguments.seconds)
    else:
        kafka = read_kafka_settings(arguments.base, os.environ, arguments.kafka, arguments.registry)
        findings = infer_from_topics(draft, kafka.config, sources, arguments.seconds)
    text = render(draft, kafka)
    try:
        with output.open("w" if may_overwrite else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UserError(f"{output}: cannot be written: {error.strerror}") from None

    print(f"\ntask {task}", *findings.lines(), f"\nWrote {output}.", sep="\n")
    for place, doubt in draft.guesses.items():
        print(printable(f"  GUESS {place}: {as_yaml(draft.get(place))}; {doubt}"))
    for variable in kafka.secret_variables if kafka else ():
        print(f"  It holds no secret, so needs {variable} to be set.")
    if findings.problems:
        raise UserError(f"Mend the problems, and then try: recallwatch check --connect {output}")
    labels = ["--labels", arguments.labels] if arguments.labels else []
    command = ["report", names[0], *labels, "--config"] if arguments.files else ["run"]
    print("Next: recallwatch", shlex.join([*command, str(output)]))


def _ask_to_overwrite(output: Path, ask: Callable[[str], str] | None) -> bool:
    """False if there is nothing to overwrite. Raises UserError unless the user agrees."""
    if not os.path.lexists(output):
        return False
    with contextlib.suppress(EOFError):
        if ask and ask(f"Overwrite {output}? [y/N] ").lower() in ("y", "yes"):
            return True
    raise UserError(f"{output}: exists; name another with --output, or give --force")


def _task_name(source: str, is_file: bool) -> str:
    """fraud.predictions gives fraud."""
    words = re.findall("[A-Za-z0-9]+", Path(source).name.split(".")[0] if is_file else source)
    common = "predictions?|scored|scores|events|outputs|inference|logs|capture|seldon|default|model"
    return "-".join(word for word in words if not re.fullmatch(common, word))[:100] or "model"
