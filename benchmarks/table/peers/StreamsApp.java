import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.state.Stores;

/**
 * Runs a job table with exactly_once_v2.
 *
 * <p>Arguments: "minimal" or "full", bootstrap servers, topic prefix, commit interval in
 * milliseconds, state folder.
 */
public class StreamsApp {
  public static void main(String[] arguments) {
    boolean minimal = arguments[0].equals("minimal");
    String prefix = arguments[2];
    long commitMillis = Long.parseLong(arguments[3]);
    // A cache and a linger suit throughput. With quick commits they would only add delay.
    boolean forThroughput = commitMillis >= 100;

    var settings = new Properties();
    settings.put("bootstrap.servers", arguments[1]);
    settings.put("application.id", prefix);
    settings.put("state.dir", arguments[4]);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("commit.interval.ms", commitMillis);
    // A commit that is not yet due when a record has been processed waits for the next poll.
    settings.put("poll.ms", forThroughput ? 10 : 1);
    settings.put("statestore.cache.max.bytes", 128L << 20);
    settings.put("producer.linger.ms", forThroughput ? 100 : 0);
    settings.put("producer.batch.size", forThroughput ? 256 * 1024 : 16 * 1024);
    settings.put("producer.retry.backoff.ms", 1);
    settings.put("default.key.serde", Serdes.StringSerde.class);
    settings.put("default.value.serde", Serdes.ByteArraySerde.class);

    var rows = Stores.inMemoryKeyValueStore("rows");
    var store = Stores.keyValueStoreBuilder(rows, Serdes.String(), Serdes.ByteArray());
    var topology =
        new Topology()
            .addSource("events", prefix + ".uploads")
            .addProcessor("table", () -> minimal ? new MinimalTable() : new FullTable(), "events")
            .addStateStore(forThroughput ? store.withCachingEnabled() : store, "table")
            .addSink("transitions", prefix + ".transitions", "table");
    if (!minimal) {
      topology.addSink("commands", prefix + ".commands", "table");
    }
    new KafkaStreams(topology, settings).start();
  }
}
