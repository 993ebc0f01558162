import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * A minimal job table with exactly_once_v2: a two-field row and a short transition, with no
 * validation, policy, history, commands, timers or metrics.
 *
 * <p>Arguments: bootstrap servers, topic prefix, commit interval in seconds, state folder.
 */
public class StreamsTable extends ContextualProcessor<String, byte[], String, byte[]> {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final List<String> STATES =
      List.of("queued", "running", "validating", "succeeded", "cancelled");
  private static final int FIRST_ENDING = STATES.indexOf("succeeded");

  @Override
  public void process(Record<String, byte[]> record) {
    KeyValueStore<String, byte[]> rows = context().getStateStore("rows");
    try {
      var event = JSON.readTree(record.value());
      String to = event.has("workflow") ? "queued" : event.path("state").asText("cancelled");
      byte[] stored = rows.get(record.key());
      var row = stored == null ? JSON.createObjectNode() : (ObjectNode) JSON.readTree(stored);
      String from = row.path("state").asText();
      if (STATES.indexOf(from) >= Math.min(FIRST_ENDING, STATES.indexOf(to))) {
        return;
      }
      int number = row.path("number").asInt() + 1;
      rows.put(record.key(), JSON.writeValueAsBytes(row.put("state", to).put("number", number)));
      var move = JSON.createObjectNode().put("job_id", record.key()).put("number", number);
      context().forward(record.withValue(JSON.writeValueAsBytes(move.put("from", from).put("to", to))));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  public static void main(String[] arguments) {
    var settings = new Properties();
    settings.put("bootstrap.servers", arguments[0]);
    settings.put("application.id", arguments[1]);
    long commitMillis = Math.round(1000 * Double.parseDouble(arguments[2]));
    // A cache and a linger suit throughput. With quick commits they would only add delay.
    boolean forThroughput = commitMillis >= 100;
    settings.put("commit.interval.ms", commitMillis);
    settings.put("state.dir", arguments[3]);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("poll.ms", 10);
    settings.put("producer.linger.ms", forThroughput ? 100 : 0);
    settings.put("producer.batch.size", 256 * 1024);
    settings.put("producer.retry.backoff.ms", 5);
    settings.put("default.key.serde", Serdes.StringSerde.class);
    settings.put("default.value.serde", Serdes.ByteArraySerde.class);
    var rows = Stores.inMemoryKeyValueStore("rows");
    var store = Stores.keyValueStoreBuilder(rows, Serdes.String(), Serdes.ByteArray());
    var topology =
        new Topology()
            .addSource("events", arguments[1] + ".uploads")
            .addProcessor("table", StreamsTable::new, "events")
            .addStateStore(forThroughput ? store.withCachingEnabled() : store, "table")
            .addSink("transitions", arguments[1] + ".transitions", "table");
    new KafkaStreams(topology, settings).start();
  }
}
