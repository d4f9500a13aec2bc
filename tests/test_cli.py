import socket
import subprocess
import sys

from monitor import __version__
from tests.services import ROOT
from tests.services.daemon import COMMAND


def run(*arguments):
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True, cwd=ROOT)


def test_version():
    assert run("--version").stdout == f"recallwatch {__version__}\n"


def test_check_says_what_a_config_means():
    result = run("check", "config/kafka.yaml")
    assert result.returncode == 0
    assert "  classes      0, 1 (1 is positive)\n" in result.stdout


def test_a_mistake_gives_one_line_and_no_traceback():
    for command in ("check", "run"):
        result = run(command, "absent.yaml")
        assert result.returncode == 1
        assert result.stderr == "absent.yaml: cannot be read: No such file or directory\n"


def test_check_does_not_load_the_compiler():
    code = "import sys, monitor.cli as c; c.main(sys.argv[1:]); sys.exit('numba' in sys.modules)"
    command = [sys.executable, "-c", code, "check", "config/kafka.yaml"]
    assert subprocess.run(command, cwd=ROOT, capture_output=True).returncode == 0


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = run("demo", "--listen", address)
    assert result.returncode == 1
    assert result.stderr.startswith(f"cannot listen on {address}: Address already in use")


def test_the_demo_fires_with_and_without_a_broker(broker, topics):
    before = set(topics.admin.list_topics(timeout=10).topics)
    command = [COMMAND, "demo", "--listen", "127.0.0.1:0", "--duration", "24"]
    demos = [
        subprocess.Popen(
            [*command, *route], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        for route in ([], ["--kafka", broker.address])
    ]
    for demo in demos:
        screen, log = demo.communicate()
        states = [line.endswith("ALERT FIRING") for line in screen.splitlines()]
        assert demo.returncode == 0, log
        assert (any(states[:10]), states[-1]) == (False, True), screen
        assert '"alert firing"' in log
    created = set(topics.admin.list_topics(timeout=10).topics) - before
    assert not [name for name in created if name.startswith("recallwatch-demo")]
