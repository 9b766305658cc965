<?xml version="1.0" encoding="UTF-8"?>
<!-- Lists the jars of Hadoop's minicluster, which MiniHDFS.java runs. Nothing is compiled. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.github.sediment-kafka</groupId>
  <artifactId>test-hadoop</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-client-minicluster</artifactId>
      <version>3.5.0</version>
    </dependency>
  </dependencies>
</project>
