import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import javax.management.MBeanServer;
import javax.management.ObjectName;

/**
 * Runs a broker, and keeps writing the bytes that it has sent for each topic to a file. JMX's own
 * connector would listen beyond loopback. Arguments: server.properties, and the file.
 */
public final class CountedBroker {
    public static void main(String[] args) {
        Path file = Path.of(args[1]);
        Executors.newSingleThreadScheduledExecutor()
            .scheduleWithFixedDelay(() -> report(file), 0, 200, TimeUnit.MILLISECONDS);
        kafka.Kafka.main(new String[] {args[0]});
    }

    /** The first line is the time before the counters were read. */
    private static void report(Path file) {
        try {
            StringBuilder text = new StringBuilder().append(System.currentTimeMillis()).append('\n');
            MBeanServer beans = ManagementFactory.getPlatformMBeanServer();
            ObjectName counters = new ObjectName("kafka.server:type=BrokerTopicMetrics,name=BytesOutPerSec,topic=*");
            for (ObjectName name : beans.queryNames(counters, null)) {
                text.append(name.getKeyProperty("topic")).append(' ').append(beans.getAttribute(name, "Count")).append('\n');
            }
            Files.move(Files.writeString(Path.of(file + ".new"), text), file, StandardCopyOption.ATOMIC_MOVE);
        } catch (Exception e) {
            e.printStackTrace();
        }
    }
}
