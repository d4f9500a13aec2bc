import json
import subprocess

import kubernetes_validate
import pytest
import trustme
import yaml

from monitor import __version__
from monitor.config.load import load_config
from tests.services import ROOT

CHART = ROOT / "deploy" / "helm" / "recallwatch"
CONFIG = "tasks:\n  t: {predictions: {topic: p}, labels: {topic: l}, classes: [no, yes]}\n"
LEAST = {"image": {"repository": "example/rw"}, "config": CONFIG, "auth": {"anonymousRead": True}}
MOST = LEAST | {
    "image": {"repository": "example/rw", "tag": 7, "pullSecrets": ["pull"]},
    "config": {"tasks": {"over-http": {}}},
    "auth": {"existingSecret": "tokens", "tokenKey": "token"},
    "tls": {"existingSecret": "certificate"},
    "secretMounts": ["slack"],
    "env": [{"name": "RECALLWATCH_LOG__LEVEL", "value": "debug"}],
    "envFrom": [{"secretRef": {"name": "kafka"}}],
    "persistence": {"storageClass": "fast"},
    "serviceAccountName": "msk",
    "podLabels": {"team": "risk"},
    "nodeSelector": {"pool": "a"},
    "tolerations": [{"operator": "Exists"}],
    "serviceMonitor": {
        "enabled": True,
        "labels": {"release": "k"},
        "tlsConfig": {"serverName": "a"},
    },
    "prometheusRule": {"enabled": True, "labels": {"release": "k"}},
    "dashboards": {"enabled": True},
}


@pytest.fixture
def template(helm):
    def run(values, chart=CHART):
        command = [helm, "template", "prod", chart, "--namespace", "ml", "--values", "-"]
        return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)

    return run


@pytest.fixture
def render(template):
    def run(*arguments):
        result = template(*arguments)
        assert result.returncode == 0, result.stderr
        objects = yaml.safe_load_all(result.stdout)
        return {(each["kind"], each["metadata"]["name"]): each for each in objects}

    return run


def config_in_pod(objects, root, secrets):
    """Lays the pod's volumes out under `root`, and loads the config as its container would."""
    pod = objects["StatefulSet", "prod-recallwatch"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    paths = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    for volume in pod["volumes"]:
        files = secrets.get(volume.get("secret", {}).get("secretName"), {})
        if "configMap" in volume:
            files = objects["ConfigMap", volume["configMap"]["name"]]["data"]
        folder = root / paths[volume["name"]].lstrip("/")
        folder.mkdir(parents=True)
        for name, text in files.items():
            (folder / name).write_text(text)
    environment = {e["name"]: e["value"].replace("/etc/", f"{root}/etc/") for e in container["env"]}
    environment["RECALLWATCH_WEB__LISTEN"] = "0.0.0.0:8742"
    return load_config(root / "etc" / "recallwatch" / "config.yaml", environment)


@pytest.mark.parametrize("values", [LEAST, MOST])
def test_kubernetes_would_take_what_the_chart_makes(values, render, helm, output_of):
    output_of(helm, "lint", "--strict", CHART, "--values", "-", input=json.dumps(values))
    for each in render(values).values():
        if not each["apiVersion"].startswith("monitoring.coreos.com"):
            kubernetes_validate.validate(each, "1.33", strict=True)


def test_a_config_given_as_text_reaches_the_daemon_as_it_is(render, tmp_path):
    objects = render(LEAST)
    config = config_in_pod(objects, tmp_path, {})
    assert (config.tasks["t"].classes, config.web.is_open_to_read) == (("no", "yes"), True)
    pod = objects["StatefulSet", "prod-recallwatch"]["spec"]["template"]["spec"]
    assert "state" not in [volume["name"] for volume in pod["volumes"]]  # It is a claim.
    assert pod["containers"][0]["image"] == f"example/rw:{__version__}"


def test_the_daemon_the_probes_and_prometheus_agree_on_secrets_and_tls(render, tmp_path):
    objects, issued = render(MOST), trustme.CA().issue_cert("a")
    pems = {"tls.crt": issued.cert_chain_pems[0], "tls.key": issued.private_key_pem}
    secrets = {
        "tokens": {"read-token": "to-read", "token": "to-write"},
        "certificate": {name: pem.bytes().decode() for name, pem in pems.items()},
    }
    web = config_in_pod(objects, tmp_path, secrets).web
    assert (web.token.get_secret_value(), web.is_open_to_read) == ("to-write", False)
    pod = objects["StatefulSet", "prod-recallwatch"]["spec"]["template"]["spec"]
    probes = [probe for key, probe in pod["containers"][0].items() if key.endswith("Probe")]
    assert [probe["httpGet"]["scheme"] for probe in probes] == [web.scheme.upper()] * 3
    monitor = objects["ServiceMonitor", "prod-recallwatch"]["spec"]
    (endpoint,) = monitor["endpoints"]
    credentials = endpoint["authorization"]["credentials"]
    assert secrets[credentials["name"]][credentials["key"]] == web.read_token.get_secret_value()
    assert endpoint["scheme"] == web.scheme
    wanted = monitor["selector"]["matchLabels"].items()
    scraped = [key for key, each in objects.items() if wanted <= each["metadata"]["labels"].items()]
    assert scraped == [("Service", "prod-recallwatch-pods")]


def test_a_packaged_chart_has_the_one_source_of_rules_and_dashboards(
    render, helm, output_of, tmp_path
):
    output_of(helm, "package", CHART, "--destination", tmp_path)
    objects = render(MOST, tmp_path / f"recallwatch-{__version__}.tgz")
    (endpoint,) = objects["ServiceMonitor", "prod-recallwatch"]["spec"]["endpoints"]
    job = endpoint["relabelings"][0]["replacement"]
    rules = (ROOT / "deploy" / "prometheus" / "rules.yml").read_text()
    own_rules = rules.replace('job=~".*recallwatch.*"', f'job="{job}"')
    assert (job, "job=~" in own_rules) == ("ml/prod-recallwatch", False)
    assert objects["PrometheusRule", "prod-recallwatch"]["spec"] == yaml.safe_load(own_rules)
    dashboards = (ROOT / "deploy" / "grafana" / "dashboards").iterdir()
    files = {path.name: path.read_text() for path in dashboards}
    assert objects["ConfigMap", "prod-recallwatch-dashboards"]["data"] == files


@pytest.mark.parametrize("config", [f"{CONFIG}cluster: {{name: a}}", {"cluster": {"name": "a"}}])
def test_a_cluster_may_have_replicas(config, render):
    objects = render(LEAST | {"replicaCount": 3, "config": config})
    for each in objects.values():
        kubernetes_validate.validate(each, "1.33", strict=True)
    pods = objects["StatefulSet", "prod-recallwatch"]["spec"]
    assert (pods["replicas"], "volumeClaimTemplates" in pods) == (3, False)
    assert {"name": "state", "emptyDir": {}} in pods["template"]["spec"]["volumes"]
    (container,) = pods["template"]["spec"]["containers"]
    assert container["readinessProbe"]["httpGet"]["path"] == "/-/ready?stale=ok"
    budget = objects["PodDisruptionBudget", "prod-recallwatch"]["spec"]
    assert (budget["maxUnavailable"], budget["selector"]) == (1, pods["selector"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"replicaCount": 2}, "the config has no cluster.name"),
        ({"replicaCount": 2, "config": f"{CONFIG}cluster:"}, "the config has no cluster.name"),
        ({"config": None}, "config is needed"),
        ({"image": {}}, "image.repository is needed"),
        ({"auth": {}}, "say who may read"),
        ({"auth": {"anonymousRead": True, "tokenKey": "a"}}, "set auth.existingSecret"),
        ({"config": f"{CONFIG}web: {{tls: {{cert_file: a}}}}"}, "set tls.existingSecret"),
        ({"tls": MOST["tls"], "serviceMonitor": {"enabled": True}}, "serviceMonitor.tlsConfig"),
        ({"prometheusRule": {"enabled": True}}, "set serviceMonitor.enabled"),
    ],
)
def test_values_that_would_not_work_are_refused(change, message, template):
    result = template(LEAST | change)
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr
