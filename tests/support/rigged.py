"""Commands that run the real daemon with one thing around it changed."""

import sys


def rigged(setup):
    return (
        sys.executable,
        "-c",
        f"import sys\n{setup}\nfrom monitor.cli import main\nsys.exit(main())",
    )


def killed_at(method, call):
    """Dies by SIGKILL on the way out of the given call of `module:Class.method`."""
    module, _, name = method.partition(":")
    return rigged(f"""
import itertools, os, {module}
real, calls = {module}.{name}, itertools.count(1)
def fatal(*arguments):
    result = real(*arguments)
    if next(calls) == {call}:
        os.kill(os.getpid(), 9)
    return result
{module}.{name} = fatal
""")


def with_wall_clock_offset(path):
    """The wall clock is off by as many seconds as the file says."""
    return rigged(f"""
import os, time
real = time.time
time.time = lambda: real() + float(os.readlink({str(path)!r}))
""")


def with_constants(**constants):
    """Shortens timeouts, each named as `package__module__NAME`."""
    paths = {name.replace("__", "."): value for name, value in constants.items()}
    return rigged("\n".join(f"import {p.rpartition('.')[0]}; {p} = {v}" for p, v in paths.items()))
