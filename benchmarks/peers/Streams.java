import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.atomic.LongAdder;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.*;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.*;
import org.rocksdb.Options;

/**
 * Kafka Streams: parses, joins co-partitioned topics by record key, and counts pairs by the minute.
 *
 * <p>It skips invalid events, ignores repeats and follows corrected labels. Delivery is at least
 * once, and checksums are not checked. With no changelog, a store in memory is lost in a crash.
 *
 * <p>Arguments: JOB processor|dsl memory|rocksdb changelog|no-changelog
 */
public final class Streams {
  final JsonNode job;
  final boolean dsl, inMemory, logged;
  final LongAdder read = new LongAdder(), counted = new LongAdder();

  Streams(String[] arguments) throws Exception {
    job = new ObjectMapper().readTree(arguments[0]);
    dsl = arguments[1].equals("dsl");
    inMemory = arguments[2].equals("memory");
    logged = arguments[3].equals("changelog");
  }

  public static void main(String[] arguments) throws Exception {
    Streams timed = new Streams(arguments);
    long warmUpMs = 1000 * timed.job.get("warm_up_s").asLong();
    while (warmUpMs > 0) warmUpMs -= new Streams(arguments).warmUp(warmUpMs);
    System.gc();
    timed.drain();
  }

  /** Lets the JIT compile the same topology on the same events. Returns the time that it worked. */
  long warmUp(long mostMs) throws Exception {
    try (KafkaStreams streams = start()) {
      long startMs = System.currentTimeMillis(), events = job.get("events").asLong();
      while (read.sum() < events && System.currentTimeMillis() < startMs + mostMs) Thread.sleep(10);
      return System.currentTimeMillis() - startMs;
    }
  }

  void drain() throws Exception {
    KafkaStreams streams = start();
    System.out.println("started");
    long budgetMs = (long) (1000 * job.get("budget_s").asDouble(1e9));
    long startMs = System.currentTimeMillis(), earlierPausesMs = pausesMs();
    while (!isDone(streams) && System.currentTimeMillis() < startMs + budgetMs) Thread.sleep(10);
    long paused = 100 * (pausesMs() - earlierPausesMs) / (1 + System.currentTimeMillis() - startMs);
    if (paused > 15) System.err.printf("  Kafka Streams collected garbage %d%% of the time.%n", paused);
    // Out of time, its counts are partial: reporting every event would have them checked.
    long events = Math.min(read.sum(), job.get("events").asLong() - (isDone(streams) ? 0 : 1));
    var result = Map.of("events", events, "cells", cells(streams));
    System.out.println(new ObjectMapper().writeValueAsString(result));
    System.in.readAllBytes(); // Stays, so that it can be measured.
    System.exit(0);
  }

  /** Shows up a heap that is too small to be fair. */
  static long pausesMs() {
    var collectors = ManagementFactory.getGarbageCollectorMXBeans();
    return collectors.stream().mapToLong(collector -> collector.getCollectionTime()).sum();
  }

  boolean isDone(KafkaStreams streams) {
    if (!dsl) return counted.sum() == job.get("events").asLong();
    return read.sum() == job.get("events").asLong()
        && cells(streams).stream().mapToLong(cell -> (Long) cell.get(1)).sum()
            == job.get("pairs").asLong();
  }

  List<List<Object>> cells(KafkaStreams streams) {
    ReadOnlyKeyValueStore<byte[], Long> counts =
        streams.store(
            StoreQueryParameters.fromNameAndType("counts", QueryableStoreTypes.keyValueStore()));
    Map<String, Long> totals = new HashMap<>();
    try (var all = counts.all()) {
      all.forEachRemaining(count -> totals.merge(Row.cell(count.key), count.value, Long::sum));
    }
    return totals.entrySet().stream().map(e -> List.<Object>of(e.getKey(), e.getValue())).toList();
  }

  /** Returns once the first record is in hand. */
  KafkaStreams start() throws Exception {
    Properties settings = new Properties();
    settings.put("application.id", "streams-" + UUID.randomUUID());
    settings.put("bootstrap.servers", job.get("broker").asText());
    settings.put("state.dir", job.get("folder").asText());
    settings.put("num.stream.threads", Runtime.getRuntime().availableProcessors());
    settings.put("default.key.serde", Serdes.ByteArraySerde.class);
    settings.put("default.value.serde", Serdes.ByteArraySerde.class);
    settings.put("max.task.idle.ms", -1); // Either side may come first, so neither need wait.
    settings.put("buffered.records.per.partition", 20_000);
    settings.put("statestore.cache.max.bytes", 32 << 20);
    settings.put("commit.interval.ms", dsl ? 1000 : 30_000); // The DSL's caches wait for a commit.
    settings.put("rocksdb.config.setter", PointLookups.class);
    settings.put("consumer.max.poll.records", 5000);
    settings.put("consumer.receive.buffer.bytes", -1);
    settings.put("consumer.fetch.max.bytes", 8 << 20);
    settings.put("consumer.check.crcs", false);
    settings.put("producer.batch.size", 256 << 10);
    KafkaStreams streams = new KafkaStreams(dsl ? dslTopology() : processorTopology(), settings);
    streams.setUncaughtExceptionHandler(
        error -> {
          error.printStackTrace();
          Runtime.getRuntime().halt(1);
          return null;
        });
    streams.start();
    while (read.sum() == 0) Thread.sleep(2);
    return streams;
  }

  /** `lruMap` is a hash map, with room to evict nothing. `inMemoryKeyValueStore` is a tree. */
  KeyValueBytesStoreSupplier idStore(String name) {
    int room = (int) (1000 + 1.1 * job.get("pairs").asInt() / job.get("partitions").asInt());
    return inMemory ? Stores.lruMap(name, room) : Stores.persistentKeyValueStore(name);
  }

  Topology processorTopology() {
    var ids = Stores.keyValueStoreBuilder(idStore("ids"), Serdes.ByteArray(), Serdes.ByteArray());
    var counts =
        Stores.keyValueStoreBuilder(
            Stores.inMemoryKeyValueStore("counts"), Serdes.ByteArray(), Serdes.Long());
    return new Topology()
        .addSource("events", job.get("predictions").asText(), job.get("labels").asText())
        .addProcessor("join", Join::new, "events")
        .addStateStore(logged ? ids : ids.withLoggingDisabled(), "join")
        .addStateStore(logged ? counts : counts.withLoggingDisabled(), "join");
  }

  /** One row for each id. Each task keeps its own counts, so nothing is repartitioned. */
  final class Join implements Processor<byte[], byte[], Void, Void> {
    final Row.Parser parser = new Row.Parser(job);
    final Map<Bytes, long[]> changes = new HashMap<>();
    KeyValueStore<byte[], byte[]> ids;
    KeyValueStore<byte[], Long> counts;
    long unflushed;

    @Override
    public void init(ProcessorContext<Void, Void> context) {
      ids = context.getStateStore("ids");
      counts = context.getStateStore("counts");
      context.schedule(Duration.ofMillis(100), PunctuationType.WALL_CLOCK_TIME, now -> flush());
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
      read.increment();
      unflushed++;
      byte[] half = parser.parse(record.value(), record.timestamp());
      if (half == null) return;
      byte[] old = ids.putIfAbsent(record.key(), half);
      if (old == null) return;
      byte[] row = Row.merge(old, half);
      ids.put(record.key(), row);
      change(old, -1);
      change(row, 1);
    }

    void change(byte[] row, int by) {
      if (Row.isPair(row)) changes.computeIfAbsent(Bytes.wrap(row), key -> new long[1])[0] += by;
    }

    void flush() {
      changes.forEach(
          (row, by) ->
              counts.put(row.get(), Objects.requireNonNullElse(counts.get(row.get()), 0L) + by[0]));
      changes.clear();
      counted.add(unflushed);
      unflushed = 0;
    }
  }

  /** A join of tables: a join of streams would count a repeat or a correction as a new pair. */
  Topology dslTopology() {
    StreamsBuilder builder = new StreamsBuilder();
    Materialized<byte[], Long, KeyValueStore<Bytes, byte[]>> counts =
        Materialized.as(Stores.inMemoryKeyValueStore("counts"));
    table(builder, "predictions")
        .join(table(builder, "labels"), Row::merge)
        .groupBy((id, row) -> KeyValue.pair(row, new byte[0]))
        .count(logged ? counts : counts.withLoggingDisabled());
    return builder.build();
  }

  KTable<byte[], byte[]> table(StreamsBuilder builder, String stream) {
    Row.Parser parser = new Row.Parser(job);
    // With a cache, both sides can emit the same pair as new.
    var store = Materialized.<byte[], byte[]>as(idStore(stream)).withCachingDisabled();
    return builder
        .<byte[], byte[]>stream(job.get(stream).asText())
        .<byte[]>processValues(
            () ->
                new ContextualFixedKeyProcessor<>() {
                  @Override
                  public void process(FixedKeyRecord<byte[], byte[]> record) {
                    read.increment();
                    byte[] half = parser.parse(record.value(), record.timestamp());
                    if (half != null) context().forward(record.withValue(half));
                  }
                })
        .toTable(logged ? store : store.withLoggingDisabled());
  }

  /** Half of all lookups are for an id that is not there yet. */
  public static final class PointLookups implements RocksDBConfigSetter {
    @Override
    public void setConfig(String store, Options options, Map<String, Object> settings) {
      options.setMemtablePrefixBloomSizeRatio(0.1).setMemtableWholeKeyFiltering(true);
    }

    @Override
    public void close(String store, Options options) {}
  }
}
