// It is in the uploader's package, since only there can the S3 clients be given an endpoint.
package com.pinterest.kafka.tieredstorage.uploader;

import com.pinterest.kafka.tieredstorage.common.discovery.s3.S3StorageServiceEndpoint;
import com.pinterest.kafka.tieredstorage.common.discovery.s3.S3StorageServiceEndpointProvider;
import java.net.URI;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.StaticCredentialsProvider;
import software.amazon.awssdk.regions.Region;
import software.amazon.awssdk.services.s3.S3AsyncClient;
import software.amazon.awssdk.services.s3.S3Client;
import software.amazon.awssdk.services.s3.S3Configuration;

/** Runs Pinterest's uploader, with the two providers that each of its users must write. */
public class PinterestUploader {
    public static void main(String[] args) throws Exception {
        var endpoint = URI.create(setting("endpoint"));
        var credentials = StaticCredentialsProvider.create(AwsBasicCredentials.create(setting("user"), setting("password")));
        var pathStyle = S3Configuration.builder().pathStyleAccessEnabled(true).build();
        MultiThreadedS3FileUploader.overrideS3Client(S3AsyncClient.builder().endpointOverride(endpoint)
                .region(Region.US_EAST_1).credentialsProvider(credentials).serviceConfiguration(pathStyle).build());
        S3FileDownloader.overrideS3Client(S3Client.builder().endpointOverride(endpoint)
                .region(Region.US_EAST_1).credentialsProvider(credentials).serviceConfiguration(pathStyle).build());
        System.setProperty("kafkaEnvironmentProviderClass", Environment.class.getName());
        KafkaSegmentUploader.main(args);
    }

    static String setting(String name) { return System.getProperty("test." + name); }

    public static class Environment implements KafkaEnvironmentProvider {
        public void load() {}
        public String clusterId() { return setting("cluster"); }
        public Integer brokerId() { return Integer.valueOf(setting("broker")); }
        public String zookeeperConnect() { return setting("zookeeper"); }
        public String logDir() { return setting("logdir"); }
    }

    public static class Endpoints extends S3StorageServiceEndpointProvider {
        public void initialize(String cluster) {}

        public S3StorageServiceEndpoint.Builder getStorageServiceEndpointBuilderForTopic(String topic) {
            return new S3StorageServiceEndpoint.Builder()
                    .setBucket(setting("bucket")).setBasePrefix(setting("prefix")).setKafkaCluster(setting("cluster"));
        }
    }
}
