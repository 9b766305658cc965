import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.spark.sql.DataFrameReader;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.SparkSession;

/**
 * Reads Spark's Kafka source in local mode. Its arguments are a file, and the source's options as NAME=VALUE.
 * The file gets a line for each row: partition, offset, timestamp and value.
 */
public class SparkRead {
  public static void main(String[] args) throws Exception {
    try (SparkSession spark = SparkSession.builder()
        .master("local[2]")
        .config("spark.ui.enabled", false)
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.log.level", "WARN")
        .getOrCreate()) {
      DataFrameReader reader = spark.read().format("kafka");
      for (int i = 1; i < args.length; i++) {
        String[] option = args[i].split("=", 2);
        reader = reader.option(option[0], option[1]);
      }
      Files.write(Path.of(args[0]), reader.load()
          .selectExpr("concat_ws(' ', partition, offset, unix_millis(timestamp), string(value))")
          .as(Encoders.STRING())
          .collectAsList());
    }
  }
}
