import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * A minimal job table: a two-field row and a short transition, with no validation, policy, history,
 * commands, timers or metrics.
 */
public class MinimalTable extends ContextualProcessor<String, byte[], String, byte[]> {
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
}
