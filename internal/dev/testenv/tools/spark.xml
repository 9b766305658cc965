<?xml version="1.0" encoding="UTF-8"?>
<!-- Lists the jars of Spark SQL and its Kafka source. Nothing is compiled. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.github.sediment-kafka</groupId>
  <artifactId>test-spark</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <properties>
    <spark.version>4.3.0</spark.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql_2.13</artifactId>
      <version>${spark.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql-kafka-0-10_2.13</artifactId>
      <version>${spark.version}</version>
    </dependency>
  </dependencies>
</project>
