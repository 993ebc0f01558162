import com.fasterxml.jackson.annotation.JsonFormat;
import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.time.Instant;
import java.time.format.DateTimeFormatter;
import java.time.format.DateTimeFormatterBuilder;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * A job table that stores a row with onetake's fields and history, and sends the same transitions
 * and start commands. It has no validation, policy, timers or metrics.
 */
public class FullTable implements Processor<String, byte[], String, byte[]> {
  private static final ObjectMapper JSON =
      new ObjectMapper().setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE);
  private static final DateTimeFormatter TIME =
      new DateTimeFormatterBuilder().appendInstant(6).toFormatter();
  private static final DateTimeFormatter WHOLE_SECOND = DateTimeFormatter.ISO_INSTANT;
  private static final List<String> STATES =
      List.of("queued", "running", "validating", "succeeded", "cancelled");
  private static final int FIRST_ENDING = STATES.indexOf("succeeded");
  private static final long DEADLINE_MILLIS = 6 * 3_600_000;
  private static final String POLICY_ID = "0123456789abcdef";
  private static final int PARSED_ROWS = 5000; // For each of four partitions.

  public record Event(String jobId, String workflow, String source, String account, String state) {}

  @JsonFormat(shape = JsonFormat.Shape.ARRAY)
  public record HistoryEntry(long at, String what, String detail) {}

  @JsonInclude(JsonInclude.Include.NON_NULL)
  public static class Row {
    public int v = 1;
    public String jobId, terms, fingerprint, traceparent, state;
    public int number;
    public long uploadedAt, enteredAt, deadlineAt;
    public List<HistoryEntry> history = new ArrayList<>();
    public String account, source, inputFormat;
    public boolean started;
    public Long heardAt;
  }

  public record Transition(
      String jobId, int number, String from, String to, String code, String at,
      double secondsInState, double secondsSinceUpload, String workflow, String account,
      String inputFormat, String traceId, boolean stalled, boolean overdue, Double secondsToQueue,
      Double shortDeadlineSeconds, String parent, Integer part, String stepCode) {}

  public record StartCommand(
      String type, String jobId, String executor, int attempt, String deadlineAt, String workflow,
      String source, String operation, Map<String, Object> options, String capabilityVersion,
      Object plan, String outputPrefix) {}

  private final Map<String, Row> parsed =
      new LinkedHashMap<>(2 * PARSED_ROWS, 0.75f, true) {
        @Override
        protected boolean removeEldestEntry(Map.Entry<String, Row> eldest) {
          return size() > PARSED_ROWS;
        }
      };
  private ProcessorContext<String, byte[]> context;
  private KeyValueStore<String, byte[]> rows;
  private MessageDigest digest;

  @Override
  public void init(ProcessorContext<String, byte[]> context) {
    this.context = context;
    rows = context.getStateStore("rows");
    parsed.clear();
    try {
      digest = MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException error) {
      throw new IllegalStateException(error);
    }
  }

  @Override
  public void process(Record<String, byte[]> record) {
    try {
      var event = JSON.readValue(record.value(), Event.class);
      long at = record.timestamp();
      Row row = find(record.key());
      if (row == null && event.workflow() != null) {
        row = admit(event, record.value(), at);
        move(row, "queued", at);
        send("commands", row, start(row), at);
      } else if (row != null && event.workflow() == null) {
        String to = event.state() == null ? "cancelled" : event.state();
        if (STATES.indexOf(row.state) < Math.min(FIRST_ENDING, STATES.indexOf(to))) {
          row.heardAt = at;
          move(row, to, at);
        }
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private Row find(String jobId) throws IOException {
    Row row = parsed.get(jobId);
    byte[] stored = row == null ? rows.get(jobId) : null;
    return stored == null ? row : JSON.readValue(stored, Row.class);
  }

  private Row admit(Event upload, byte[] value, long at) {
    String hash = HexFormat.of().formatHex(digest.digest(value));
    var row = new Row();
    row.jobId = upload.jobId();
    row.terms = POLICY_ID;
    row.fingerprint = hash.substring(48);
    row.traceparent = "00-" + hash.substring(0, 32) + "-" + hash.substring(32, 48) + "-01";
    row.uploadedAt = row.enteredAt = at;
    row.deadlineAt = at + DEADLINE_MILLIS;
    row.account = upload.account();
    row.source = upload.source();
    row.inputFormat = row.source.substring(row.source.lastIndexOf('.') + 1);
    row.started = true;
    return row;
  }

  private void move(Row row, String to, long at) throws IOException {
    var transition =
        new Transition(
            row.jobId, ++row.number, row.state, to, null, time(at), (at - row.enteredAt) / 1000.0,
            (at - row.uploadedAt) / 1000.0, "bench", row.account, row.inputFormat,
            row.traceparent.substring(3, 35), false, false, null, null, null, null, null);
    row.state = to;
    row.enteredAt = at;
    row.history.add(new HistoryEntry(at, to, null));
    rows.put(row.jobId, JSON.writeValueAsBytes(row));
    parsed.put(row.jobId, row);
    send("transitions", row, transition, at);
  }

  private static StartCommand start(Row row) {
    String outputs = "file:///var/lib/onetake/storage/outputs/" + row.jobId + "_" + row.uploadedAt;
    return new StartCommand(
        "start", row.jobId, "external", 1, time(row.deadlineAt), "bench", row.source, null,
        Map.of(), POLICY_ID, null, outputs + "/1/");
  }

  private void send(String sink, Row row, Object value, long at) throws IOException {
    var headers =
        new RecordHeaders().add("traceparent", row.traceparent.getBytes(StandardCharsets.UTF_8));
    context.forward(new Record<>(row.jobId, JSON.writeValueAsBytes(value), at, headers), sink);
  }

  private static String time(long millis) {
    return (millis % 1000 == 0 ? WHOLE_SECOND : TIME).format(Instant.ofEpochMilli(millis));
  }
}
