"""`recallwatch init`."""

import argparse
import contextlib
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from monitor.commands import Commands
from monitor.commands.check import take_seconds
from monitor.errors import UserError

if TYPE_CHECKING:
    from monitor.config.kafka import KafkaConfig

# For each flag: the key that it settles, what it takes, and what that is.
_ANSWERS = {
    "--id": ("predictions.fields.id", "PATH", "the predictions' id; commas part several fields"),
    "--label-id": ("labels.fields.id", "PATH", "the labels' id"),
    "--prediction": ("predictions.fields.prediction", "PATH", "the predicted class"),
    "--label": ("labels.fields.label", "PATH", "the true class"),
    "--positive": ("positive", "CLASS", "the positive one of two classes"),
    "--threshold": ("threshold", "SCORE", "the score from which a prediction is positive"),
    "--horizon": ("horizon", "SPAN", "how late a label can come, like 30d"),
}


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
    known = init.add_argument_group("what you already know")
    for flag, (place, metavar, meaning) in _ANSWERS.items():
        known.add_argument(flag, dest=place, metavar=metavar, help=meaning)


def _init(arguments: argparse.Namespace) -> None:
    output: Path = arguments.output
    ask = input if sys.stdin.isatty() and sys.stdout.isatty() and not arguments.no_input else None
    may_overwrite = arguments.force
    if os.path.lexists(output) and not may_overwrite:
        with contextlib.suppress(EOFError):
            may_overwrite = ask and ask(f"Overwrite {output}? [y/N] ").lower() in ("y", "yes")
        if not may_overwrite:
            raise UserError(f"{output}: exists; name another with --output, or give --force")

    from monitor.config.daemon import Config
    from monitor.config.load import validate
    from monitor.config.task import STREAMS
    from monitor.connect.draft import Draft
    from monitor.connect.findings import Findings
    from monitor.connect.inference import Inference
    from monitor.connect.sample import FileLog, Log
    from monitor.connect.text import flow, printable
    from monitor.connect.topic import open_topics
    from monitor.connect.writing import render, without_secrets
    from monitor.logs import quiet_libraries

    quiet_libraries()
    names = arguments.predictions, arguments.labels or arguments.predictions
    sources = dict(zip(STREAMS, names, strict=True))
    task = arguments.task or _task_name(arguments.predictions, arguments.files)
    given = {place: vars(arguments)[place] for place, _, _ in _ANSWERS.values()}
    draft = Draft({place: text for place, text in given.items() if text is not None}, ask)
    _check_flags(task, {} if arguments.files else sources, draft.given)
    kafka: dict[str, Any] = {}
    variables: list[str] = []
    with contextlib.ExitStack() as stack:
        logs: dict[Any, Log] = {}
        if arguments.files:
            logs |= {stream: FileLog(Path(name), stream) for stream, name in sources.items()}
        else:
            settings, cluster = _read_kafka(arguments)
            kafka, variables = without_secrets(settings, cluster, ("kafka",))
            kafka["bootstrap_servers"] = list(map(str, cluster.bootstrap_servers))
            logs |= stack.enter_context(open_topics(cluster, sources))
        print(f"Sampling {' and '.join(dict.fromkeys(logs[s].name for s in STREAMS))}.", flush=True)
        is_shared = not arguments.files and len(set(names)) == 1
        inference = Inference(draft, logs, is_shared, arguments.seconds)
        survey = inference.settle()
        findings = Findings(draft.config(), inference.samples, arguments.seconds, survey=survey)
    if not arguments.files:
        for stream, topic in sources.items():
            draft.set(f"{stream}.topic", topic)
    validate(Config, {"tasks": {task: draft.settings}}, output, {})
    text = render(draft, task, kafka, variables)
    try:
        with output.open("w" if may_overwrite else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UserError(f"{output}: cannot be written: {error.strerror}") from None

    print(f"\ntask {task}", *findings.lines(), f"\nWrote {output}.", sep="\n")
    for place, doubt in draft.guesses.items():
        print(printable(f"  GUESS {place}: {flow(draft.get(place))}; {doubt}"))
    for variable in variables:
        print(f"  It holds no secret, so needs {variable} to be set.")
    if findings.problems:
        raise UserError(f"Mend the problems, and then try: recallwatch check --connect {output}")
    if arguments.files:
        labels = f" --labels {arguments.labels}" if arguments.labels else ""
        print(f"Next: recallwatch report {arguments.predictions}{labels} --config {output}")
    else:
        print(f"Next: recallwatch run {output}")


def _task_name(source: str, is_file: bool) -> str:
    """fraud.predictions gives fraud."""
    words = re.findall("[A-Za-z0-9]+", Path(source).name.split(".")[0] if is_file else source)
    common = "predictions?|scored|scores|events|outputs|inference|logs|capture|seldon|default|model"
    return "-".join(word for word in words if not re.fullmatch(common, word))[:100] or "model"


def _check_flags(task: str, topics: dict[Any, str], given: Any) -> None:
    """Before any time goes into sampling."""
    from monitor.config.daemon import Config
    from monitor.config.load import validate
    from monitor.connect.draft import Draft

    validate(Config, {"tasks": {task: {}}}, Path("--task"), {})
    for stream, topic in topics.items():
        try:
            validate(Config, {"tasks": {task: {stream: {"topic": topic}}}}, Path("init"), {})
        except UserError:
            raise UserError(f'"{topic}" is not a topic name; to read files, add --files') from None
    for flag, (place, _, _) in _ANSWERS.items():
        if place in given and place != "positive":
            trial = Draft({}, None)
            trial.set(place, given[place].split(",")[0] if place.endswith(".id") else given[place])
            trial.config(flag)


def _read_kafka(arguments: argparse.Namespace) -> tuple[dict[str, Any], "KafkaConfig"]:
    """From the base config, then the environment, and then the flags."""
    from monitor.config.daemon import Config
    from monitor.config.load import ENV_PREFIX, apply_environment, read_yaml, validate

    kafka = read_yaml(arguments.base).get("kafka") if arguments.base else None
    settings: dict[str, Any] = {"kafka": kafka or {}, "tasks": {"any": {}}}
    ours = {
        name: value for name, value in os.environ.items() if name.startswith(f"{ENV_PREFIX}KAFKA__")
    }
    flags = {}
    if arguments.kafka:
        flags[f"{ENV_PREFIX}KAFKA__BOOTSTRAP_SERVERS"] = "--kafka", arguments.kafka
    if arguments.registry:
        flags[f"{ENV_PREFIX}KAFKA__SCHEMA_REGISTRY__URL"] = "--registry", arguments.registry
    origins = apply_environment(settings, ours | {name: text for name, (_, text) in flags.items()})
    origins = {keys: flags.get(name, [name])[0] for keys, name in origins.items()}
    config = validate(Config, settings, arguments.base or Path("init"), origins)
    return settings["kafka"], config.kafka
