"""Quix Streams, in one process: msgspec, and a join by record key in its RocksDB state.

One stateful step over both topics does less than `join_interval`, which stores each side apart and
searches by time. The join is saved at each checkpoint, with no changelog. The counts are a dict:
they have no windows, are not saved, and do not follow corrections.
"""

import uuid
from collections import Counter

from quixstreams import Application

from benchmarks.peers import Job
from benchmarks.peers.structs import decoders


def drain(job):
    app = Application(
        broker_address=job.broker,
        consumer_group=f"quix-{uuid.uuid4().hex}",
        auto_offset_reset="earliest",
        state_dir=job.folder,
        use_changelog_topics=False,
        consumer_extra_config={"fetch.queue.backoff.ms": 5},
        loglevel="WARNING",
    )
    of_predictions, of_labels, cell_of = decoders(job)
    counts, events = Counter(), 0

    def stream(topic, parse):
        return app.dataframe(app.topic(topic, value_deserializer="bytes")).apply(parse)

    def join(half, state):
        nonlocal events
        events += 1
        other = state.get("half")
        if other is None:
            state.set("half", half)
        elif isinstance(half, int):
            counts[tuple(other), half] += 1
        else:
            counts[half, other] += 1
        if events == job.events or not job.has_time():
            job.finish(events, counts)

    predictions = stream(job.predictions, lambda value: cell_of(of_predictions.decode(value)))
    labels = stream(job.labels, lambda value: of_labels.decode(value).label)
    predictions.concat(labels).update(join, stateful=True)
    app.run()


if __name__ == "__main__":
    drain(Job.given())
