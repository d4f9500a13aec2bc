import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;

/**
 * What is known of an id, as bytes that need no serde: a minute, the two classes, and the names of
 * the model, version and segments. A row with both classes is also the key of its count.
 */
final class Row {
  static final int MINUTE = 0, PREDICTED = 4, ACTUAL = 5, NAMES = 6;
  static final byte UNKNOWN = -1;

  static boolean isPair(byte[] row) {
    return row[PREDICTED] != UNKNOWN && row[ACTUAL] != UNKNOWN;
  }

  /** A pair stays in the minute where it was first counted. */
  static byte[] merge(byte[] old, byte[] half) {
    byte[] row = (half[PREDICTED] == UNKNOWN ? old : half).clone();
    row[ACTUAL] = (half[ACTUAL] == UNKNOWN ? old : half)[ACTUAL];
    int minute = isPair(old) ? minute(old) : Math.max(minute(old), minute(half));
    ByteBuffer.wrap(row).putInt(MINUTE, minute);
    return row;
  }

  static int minute(byte[] row) {
    return ByteBuffer.wrap(row).getInt(MINUTE);
  }

  static String cell(byte[] row) {
    return new String(row, NAMES, row.length - NAMES, UTF_8) + row[PREDICTED] + "|" + row[ACTUAL];
  }

  /** Jackson's streaming parser, which builds only the values that are asked for. */
  static final class Parser {
    final JsonFactory factory = new JsonFactory();
    final Map<String, Integer> places = new HashMap<>(Map.of("model", 0, "version", 1));
    final int classes;

    Parser(JsonNode job) {
      classes = job.get("classes").asInt();
      job.get("segments").forEach(segment -> places.put(segment.asText(), places.size()));
    }

    /** Half a row, or null for an invalid event. */
    byte[] parse(byte[] json, long arrivalMs) {
      String[] names = new String[places.size()];
      int side = 0, value = UNKNOWN;
      try (JsonParser parser = factory.createParser(json)) {
        if (parser.nextToken() != JsonToken.START_OBJECT) return null;
        for (String field; (field = parser.nextFieldName()) != null; ) {
          JsonToken token = parser.nextToken();
          Integer place = places.get(field);
          if (place != null) {
            names[place] = parser.getText();
          } else if (field.equals("prediction") || field.equals("label")) {
            side = field.equals("label") ? ACTUAL : PREDICTED;
            value = token == JsonToken.VALUE_NUMBER_INT ? parser.getIntValue() : UNKNOWN;
          } else {
            parser.skipChildren();
          }
        }
      } catch (IOException malformed) {
        return null;
      }
      if (value < 0 || value >= classes) return null;
      byte[] text = side == ACTUAL ? new byte[0] : (String.join("|", names) + "|").getBytes(UTF_8);
      ByteBuffer row = ByteBuffer.allocate(NAMES + text.length);
      row.putInt((int) (arrivalMs / 60_000)).put(UNKNOWN).put(UNKNOWN).put(text);
      return row.put(side, (byte) value).array();
    }
  }
}
