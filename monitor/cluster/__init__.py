"""Replicas that share a task through Kafka.

    input topics -> routers -> `events` -> shards -> `counts` -> the leader
                                             |                      |
                                           `rows`                `state`

`router`, `shard` and `leader` do no I/O. `replica` runs those that the group assigns to it, and
commits all that they produce in one transaction.
"""
