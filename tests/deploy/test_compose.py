import json
import shutil
from pathlib import Path

import pytest
import yaml

from monitor.config.load import load_config
from monitor.config.task import TaskConfig
from monitor.demo import task
from tests.conftest import needed
from tests.services import ROOT, eventually
from tests.services.daemon import COMMAND
from tests.services.prometheus import debian_program

FOLDER = ROOT / "deploy" / "compose"


@pytest.fixture(scope="module")
def services(compose, output_of):
    command = [compose, "--file", FOLDER / "compose.yaml", "config", "--format", "json"]
    return json.loads(output_of(*command))["services"]


def test_images_are_pinned_ports_are_on_loopback_and_mounts_exist(services):
    assert len(services) == 6
    for service in services.values():
        assert "build" in service or service["image"].partition(":")[2].count(".") == 2
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
        for volume in service.get("volumes", []):
            assert volume["type"] == "volume" or Path(volume["source"]).exists()


def test_prometheus_and_alertmanager_take_their_configs(services, promtool, output_of, tmp_path):
    for volume in services["prometheus"]["volumes"]:
        shutil.copy(volume["source"], tmp_path / Path(volume["target"]).name)
    assert "rules found" in output_of(promtool, "check", "config", tmp_path / "prometheus.yml")
    with needed():
        amtool = debian_program("prometheus-alertmanager", "amtool")
    assert "SUCCESS" in output_of(amtool, "check-config", FOLDER / "alertmanager.yml")


def test_the_daemon_has_the_demos_task():
    config = load_config(FOLDER / "recallwatch.yaml", {"RECALLWATCH_WEB__LISTEN": "0.0.0.0:8742"})
    sources = {stream: {"topic": name} for stream, name in task.topics(task.TOPIC_PREFIX).items()}
    assert config.tasks == {task.NAME: TaskConfig.model_validate(task.SETTINGS | sources)}


@pytest.mark.campaign
def test_the_traffic_reaches_the_daemon_and_can_be_restarted(
    services, broker, topics, new_daemon, output_of
):
    tasks = yaml.safe_load((FOLDER / "recallwatch.yaml").read_text())["tasks"]
    daemon = new_daemon(tasks, broker).start(wait=False)
    *arguments, address = services["traffic"]["command"]
    assert f"://{address}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    for seconds in ("2", "1"):
        output_of(COMMAND, *arguments, broker.address, "--duration", seconds)

    def has_both_runs():
        scrape = daemon.scrape()
        assert scrape.total("events_total", stream="predictions", outcome="accepted") >= 3 * 2400
        assert scrape.matrix("5m", version="7")
        return scrape

    scrape = eventually(has_both_runs)
    assert [scrape.total("events_total", outcome=o) for o in ("duplicate", "revised")] == [0, 0]
    for deleted in topics.admin.delete_topics(
        list(task.topics(task.TOPIC_PREFIX).values())
    ).values():
        deleted.result()
