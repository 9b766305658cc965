<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jar that has LocalTieredStorage, Kafka's own plugin for tests of tiered storage. Nothing is compiled. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.github.sediment-kafka</groupId>
  <artifactId>test-tiered-storage</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <properties>
    <kafka.version>4.4.0</kafka.version>
    <jar>test-fixtures</jar>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka-storage</artifactId>
      <version>${kafka.version}</version>
      <classifier>${jar}</classifier>
      <exclusions>
        <!-- The broker has all that the plugin needs. -->
        <exclusion>
          <groupId>*</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
