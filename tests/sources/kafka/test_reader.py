import structlog

from monitor.config.kafka import KafkaConfig
from monitor.config.task import STREAMS, TaskConfig
from monitor.core.events import Delivery, InputId, Position
from monitor.core.snapshot import Checkpoint
from monitor.core.task import Task
from monitor.decode.decoder import Decoder
from monitor.sources.kafka.clients import open_admin
from monitor.sources.kafka.plan import Logs
from monitor.sources.kafka.reader import KafkaReader
from tests.services import eventually


def test_streams_that_share_a_topic_each_resume_from_their_own_offset(broker, topics):
    topics.send(topic := topics.create(), [{"id": n} for n in range(10)])
    config = TaskConfig(**{s: {"topic": topic, "where": {"type": s}} for s in STREAMS})
    kafka = KafkaConfig(bootstrap_servers=broker.address)
    with open_admin(kafka) as admin:
        origin = Logs(admin, config.topics).origin("labels")
    starts, sent = {"predictions": 7, "labels": 2}, []
    reader = KafkaReader(
        kafka,
        Task(config, Checkpoint()),
        {InputId(stream, 0): Position(origin, offset) for stream, offset in starts.items()},
        {stream: Decoder(config, stream, config.classes) for stream in STREAMS},
        lambda: 1_800_000_000_000,
        sent.extend,
        structlog.get_logger(),
    )

    def offsets(stream):
        blocks = [m.block for m in sent if isinstance(m, Delivery) and m.input.stream == stream]
        return [offset for block in blocks if block for offset in block.events["offset"].tolist()]

    try:
        eventually(lambda: all(9 in offsets(stream) for stream in STREAMS))
    finally:
        reader.stop()
    assert {s: offsets(s) for s in STREAMS} == {s: list(range(n, 10)) for s, n in starts.items()}
