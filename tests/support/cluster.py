"""Replicas of one cluster, each a daemon of its own."""

import uuid

from tests.services import eventually
from tests.services.daemon import Daemon


class Cluster:
    def __init__(self, folder, broker, task, cluster=(), **settings):
        self._folder, self._broker = folder, broker
        self.config = {"tasks": {"fraud": task}}
        self.name = f"c{uuid.uuid4().hex[:8]}"
        self._settings = settings | {"cluster": {"name": self.name, **dict(cluster)}}
        self.replicas, self._all = [], []

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        for replica in self._all:
            replica.kill()
            if error:
                print(replica.folder.name, replica.log_path.read_text()[-2500:], sep="\n")

    def add(self):
        """Each has a new, empty disk."""
        folder = self._folder / f"replica-{len(self._all)}"
        replica = Daemon(folder, self.config["tasks"], self._broker, **self._settings)
        self._all.append(replica)
        self.replicas.append(replica.start(wait=False))
        return replica

    def remove(self, replica):
        self.replicas.remove(replica)
        return replica

    def delete(self, topics):
        for replica in self.replicas:
            replica.kill()
        for log in ("events", "rows", "counts", "state"):
            topics.delete(f"recallwatch.{self.name}.fraud.{log}")

    def leader(self, timeout_s=90):
        """Waits until the replicas share all the shards, and exactly one leads."""

        def settled():
            scrapes = [replica.scrape() for replica in self.replicas]
            shards = [scrape.value("cluster_shards") for scrape in scrapes]
            assert sum(shards) == self._settings["cluster"].get("shards", 12)
            assert max(shards) - min(shards) <= 1
            leading = [scrape.value("cluster_leader") for scrape in scrapes]
            assert sum(leading) == 1
            return self.replicas[leading.index(1)]

        return eventually(settled, timeout_s)

    def scrape_after(self, events, timeout_s=90):
        def has_all():
            scrape = self.leader(timeout_s).scrape()
            assert scrape.total("events_total") == events
            return scrape

        return eventually(has_all, timeout_s)
