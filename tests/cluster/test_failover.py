"""Real replicas on a real broker."""

import json
import signal

import pytest

from tests.services import eventually
from tests.support.cluster import Cluster
from tests.support.load import Load

FLOOR = [{"metric": "recall", "below": 0.8, "window": "1d"}]
QUICK = {"shards": 4, "failover_after": "6s"}


def counts_more(cluster, events=3000):
    before = cluster.leader().scrape().total("events_total")
    eventually(lambda: cluster.leader().scrape().total("events_total") > before + events, 90)


def test_two_replicas_share_a_task_and_hand_it_over(tmp_path, broker, topics):
    task = topics.task(alerts=FLOOR)
    with Cluster(tmp_path, broker, task, QUICK) as cluster:
        cluster.add(), cluster.add()
        with Load(cluster, "fraud", topics) as load:
            counts_more(cluster)
            leader = cluster.remove(cluster.leader())
            (follower,) = cluster.replicas
            assert follower.scrape().select("confusion") == []
            shown = json.loads(follower.request("/api/v1/tasks/fraud/evaluation")[1])
            assert shown["model"] == "default"
            assert follower.request("/api/v1/tasks/fraud/baselines/reset", b"")[0] == 503
            assert leader.stop() == 0
            counts_more(cluster)
        load.check(cluster.scrape_after(load.outcomes.total()))


@pytest.mark.campaign
def test_one_to_three_to_two_replicas_with_a_kill_a_zombie_and_a_new_disk(
    tmp_path, broker, topics, new_receiver, note
):
    receiver, task = new_receiver(), topics.task(6, 4, alerts=FLOOR)
    with Cluster(tmp_path, broker, task, notify={"webhook": {"url": receiver.url}}) as cluster:
        cluster.add()
        with Load(cluster, "fraud", topics) as load:
            eventually(lambda: receiver.taken, 90)
            counts_more(cluster)
            cluster.add(), cluster.add()
            counts_more(cluster)
            held = [replica.scrape().value("cluster_ids_held") for replica in cluster.replicas]
            assert max(held) < 0.4 * sum(held)

            cluster.remove(cluster.leader()).kill()
            counts_more(cluster)
            cluster.add()
            counts_more(cluster)

            zombie = cluster.remove(cluster.leader())
            zombie.process.send_signal(signal.SIGSTOP)
            counts_more(cluster)
            zombie.process.send_signal(signal.SIGCONT)
            assert zombie.scrape().select("confusion") == []
            cluster.replicas.append(zombie)
            counts_more(cluster)

            cluster.remove(next(r for r in cluster.replicas if r is not cluster.leader())).kill()
            counts_more(cluster)
        scrape = cluster.scrape_after(load.outcomes.total())
        load.check(scrape)
        assert scrape.value("alert_firing") == 1
        assert [body["status"] for body in receiver.taken] == ["firing"]
        note(f"{load.outcomes.total():,} events; ids in each of three: {held}")
