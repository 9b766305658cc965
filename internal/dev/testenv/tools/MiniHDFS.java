import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.File;
import java.io.FileReader;
import java.io.IOException;
import java.lang.reflect.Field;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.security.PrivilegedExceptionAction;
import java.util.Map;
import java.util.Properties;
import java.util.StringJoiner;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.protocol.HdfsConstants.SafeModeAction;
import org.apache.hadoop.hdfs.security.token.delegation.DelegationTokenSecretManager;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.hdfs.server.namenode.NameNodeAdapter;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.SaslRpcServer.AuthMethod;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.delegation.AbstractDelegationTokenSecretManager;
import org.apache.hadoop.security.token.delegation.AbstractDelegationTokenSecretManager.DelegationTokenInformation;

/**
 * Runs HDFS in one process, and takes an administrator's commands over HTTP on loopback.
 * The arguments are a file of Hadoop's settings, the number of NameNodes, and the port for commands.
 */
public class MiniHDFS {
  static MiniDFSCluster cluster;

  public static void main(String[] args) {
    try {
      start(args[0], Integer.parseInt(args[1]));
      HttpServer commands = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[2])), 0);
      commands.createContext("/", MiniHDFS::serve);
      commands.start();
    } catch (Throwable e) {
      e.printStackTrace();
      Runtime.getRuntime().halt(1); // Hadoop's threads would keep the process alive.
    }
  }

  static void start(String settingsPath, int nameNodes) throws IOException {
    Properties settings = new Properties();
    settings.load(new FileReader(settingsPath, StandardCharsets.UTF_8));
    Configuration conf = new HdfsConfiguration();
    settings.forEach((key, value) -> conf.set((String) key, (String) value));
    UserGroupInformation.setConfiguration(conf);
    MiniDFSCluster.Builder builder = new MiniDFSCluster.Builder(conf, new File("data").getAbsoluteFile());
    if (nameNodes > 1) {
      builder.nnTopology(MiniDFSNNTopology.simpleHATopology(nameNodes));
    }
    cluster = builder.storagesPerDatanode(1).build();
    if (nameNodes > 1) {
      cluster.transitionToActive(0);
    }
    cluster.getNameNodeRpc(0).setPermission("/", new FsPermission((short) 01777));
  }

  static void serve(HttpExchange exchange) throws IOException {
    int status = 200;
    String answer;
    try {
      answer = run(new String(exchange.getRequestBody().readAllBytes(), StandardCharsets.UTF_8).split(" "));
    } catch (Throwable e) {
      e.printStackTrace();
      status = 500;
      answer = e.toString();
    }
    exchange.sendResponseHeaders(status, 0);
    exchange.getResponseBody().write(answer.getBytes(StandardCharsets.UTF_8));
    exchange.close();
  }

  /** The second word of each command but "ports" is the number of a NameNode. */
  static String run(String[] words) throws Exception {
    if (words[0].equals("ports")) {
      StringJoiner ports = new StringJoiner(" ");
      for (int i = 0; i < cluster.getNumNameNodes(); i++) {
        NameNode node = cluster.getNameNode(i);
        ports.add("" + (node.getHttpsAddress() != null ? node.getHttpsAddress() : node.getHttpAddress()).getPort());
      }
      return ports.toString();
    }
    int node = Integer.parseInt(words[1]);
    switch (words[0]) {
      case "active" -> cluster.transitionToActive(node);
      case "standby" -> cluster.transitionToStandby(node);
      case "observer" -> cluster.transitionToObserver(node);
      case "stop" -> cluster.shutdownNameNode(node);
      case "safemode" -> cluster.getNameNodeRpc(node).setSafeMode(
          SafeModeAction.valueOf("SAFEMODE_" + words[2]), false);
      case "quota" -> cluster.getNameNodeRpc(node).setQuota(
          words[2], Long.parseLong(words[3]), Long.parseLong(words[4]), null);
      case "fetchdt" -> writeToken(cluster.getNameNode(node), words[2], words[3]);
      case "expire-tokens" -> {
        return "" + expireTokens(cluster.getNameNode(node));
      }
      case "rpc-address" -> {
        return "127.0.0.1:" + cluster.getNameNodePort(node);
      }
      default -> throw new IllegalArgumentException("no command is called " + words[0]);
    }
    return "";
  }

  /** Writes the file that "hdfs fetchdt" would for a user. */
  static void writeToken(NameNode node, String name, String path) throws Exception {
    UserGroupInformation user = UserGroupInformation.createRemoteUser(name, AuthMethod.KERBEROS);
    PrivilegedExceptionAction<Credentials> fetch = () -> DelegationTokenSecretManager.createCredentials(node, user, name);
    user.doAs(fetch).writeTokenStorageFile(new Path("file://" + path), new Configuration());
  }

  /** Puts the end of each token in the past, and returns how many there are. */
  @SuppressWarnings("unchecked")
  static int expireTokens(NameNode node) throws Exception {
    Field field = AbstractDelegationTokenSecretManager.class.getDeclaredField("currentTokens");
    field.setAccessible(true);
    var manager = NameNodeAdapter.getDtSecretManager(node.getNamesystem());
    var tokens = (Map<Object, DelegationTokenInformation>) field.get(manager);
    tokens.replaceAll((id, old) -> new DelegationTokenInformation(1, new byte[0]));
    return tokens.size();
  }
}
