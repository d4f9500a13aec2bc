"""Reads a config file, lays the environment over it, and words its mistakes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from monitor.config.daemon import Config
from monitor.config.section import KeyedError
from monitor.config.text import printable
from monitor.errors import UserError

ENV_PREFIX = "RECALLWATCH_"
Model = TypeVar("Model", bound=BaseModel)
Keys = tuple[str | int, ...]

_NEEDS_MAPPING = "must hold keys and values, each written as key: value"
_WORDING = {
    "missing": "is required; add it",
    "model_type": _NEEDS_MAPPING,
    "dict_type": _NEEDS_MAPPING,
    "tuple_type": "must be a list; write it like [a, b]",
    "string_type": "must be one value, not empty and not a list",
    "string_too_short": "must not be empty",
    "too_short": "needs at least {min_length}, and has {actual_length}",
    "too_long": "takes at most {max_length}",
    "float_parsing": '"{input}" is not a number; write it like 0.8',
    "bool_parsing": '"{input}" is neither true nor false',
    "int_parsing": '"{input}" is not a whole number',
    "literal_error": '"{input}" is not known; use {expected}',
}


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to read: YAML would make the class `no` false."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    yaml_constructors: ClassVar[dict[Any, Any]] = {
        tag: construct
        for tag, construct in yaml.SafeLoader.yaml_constructors.items()
        if tag is None or tag.endswith((":null", ":str", ":seq", ":map"))
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"{key.value} is set twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_TextLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("^(~|null|)$"), None)
_TextLoader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("^<<$"), None)


def load_config(path: Path, environ: Mapping[str, str]) -> Config:
    """Raises UserError, with a line for each mistake."""
    settings = read_yaml(path)
    return validate(Config, settings, path, apply_environment(settings, environ))


def validate(
    model: type[Model], settings: object, path: Path, origins: Mapping[Keys, str], at: Keys = ()
) -> Model:
    """A mistake is put down to `path`, or to the variable or flag that `origins` gives its key.

    `at` is where the settings stand in the file.
    """
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        mistakes = _root_causes(error.errors())
        raise UserError("\n".join(_describe(one, path, origins, at) for one in mistakes)) from None


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.load(path.read_bytes(), _TextLoader)
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # The parser's own messages quote the line or the value, which may be a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = re.sub(
            r"(alias|tag|handle) '.*",
            r"\1; quote a value that starts with * or !",
            str(error.problem),
        )
        raise UserError(f"{path}: line {line}: {problem}") from None
    except RecursionError:
        raise UserError(f"{path}: nests too deeply") from None
    except yaml.YAMLError:
        raise UserError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    if not isinstance(settings, dict | None):
        raise UserError(f"{path}: {_NEEDS_MAPPING}")
    return settings or {}


def apply_environment(settings: dict[str, Any], environ: Mapping[str, str]) -> dict[Keys, str]:
    """Overrides `settings` in place, and returns the variable that set each key."""
    variables: dict[Keys, str] = {}
    for variable, value in sorted(environ.items()):
        parts = variable.removeprefix(ENV_PREFIX).lower().split("__")
        # Kubernetes sets RECALLWATCH_PORT and the like for a Service of that name.
        is_ours = len(parts) > 1 or parts[0] in Config.model_fields
        if not (variable.startswith(ENV_PREFIX) and is_ours):
            continue
        section = settings
        keys: Keys = ()
        for part in parts:
            key = next((k for k in section if re.sub("[.-]", "_", str(k)).lower() == part), part)
            keys += (key,)
            if len(keys) == len(parts):
                section[key] = value
                variables[keys] = variable
                break
            if not isinstance(section.get(key), dict):
                if keys[:-1] == ("tasks",) and key not in section:
                    raise UserError(f"{variable}: the config has no task {key}; check the name")
                variables.setdefault(keys, variable)
                section[key] = {}
            # A copy, as a YAML anchor may share this section with another task.
            section[key] = dict(section[key])
            section = section[key]
    return variables


def _root_causes(mistakes: list[ErrorDetails]) -> list[ErrorDetails]:
    """Drops "too few items" where the items are there, but wrong."""
    parents = {
        mistake["loc"][:depth] for mistake in mistakes for depth in range(len(mistake["loc"]))
    }
    return [mistake for mistake in mistakes if mistake["loc"] not in parents]


def _describe(mistake: ErrorDetails, path: Path, origins: Mapping[Keys, str], at: Keys) -> str:
    context = mistake.get("ctx", {})
    keys = at + mistake["loc"]
    if cause := context.get("error"):
        keys += cause.keys if isinstance(cause, KeyedError) else ()
        message = str(cause)
    elif wording := _WORDING.get(mistake["type"]):
        message = wording.format(input=mistake["input"], **context)
    else:
        message = mistake["msg"].replace("Input should", "must")
    prefixes = (keys[:depth] for depth in range(len(keys), 0, -1))
    origin = next((origins[prefix] for prefix in prefixes if prefix in origins), path)
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
    return printable(f"{origin}: {place.removeprefix('.')}: {message}")
