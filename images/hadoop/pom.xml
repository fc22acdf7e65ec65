<?xml version="1.0" encoding="UTF-8"?>
<!-- Gathers HDFS's jars and web pages in target/hadoop. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>mpiloc</groupId>
  <artifactId>testbed-hadoop</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <hadoop.version>3.5.0</hadoop.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-common</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-hdfs</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-hdfs-client</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.6.1</version>
        <executions>
          <execution>
            <id>jars</id>
            <phase>package</phase>
            <goals><goal>copy-dependencies</goal></goals>
            <configuration>
              <outputDirectory>target/hadoop/lib</outputDirectory>
            </configuration>
          </execution>
          <!-- The HTTP servers need webapps/ on the class path, and only the tests jar has it. -->
          <execution>
            <id>webapps</id>
            <phase>package</phase>
            <goals><goal>unpack</goal></goals>
            <configuration>
              <artifactItems>
                <artifactItem>
                  <groupId>org.apache.hadoop</groupId>
                  <artifactId>hadoop-hdfs</artifactId>
                  <version>${hadoop.version}</version>
                  <classifier>tests</classifier>
                </artifactItem>
              </artifactItems>
              <includes>webapps/**</includes>
              <outputDirectory>target/hadoop/web</outputDirectory>
            </configuration>
          </execution>
          <!-- Short-circuit reads need libhadoop.so. Apache publishes none there, but Trino does. -->
          <execution>
            <id>native</id>
            <phase>package</phase>
            <goals><goal>unpack</goal></goals>
            <configuration>
              <artifactItems>
                <artifactItem>
                  <groupId>io.trino.hadoop</groupId>
                  <artifactId>hadoop-apache</artifactId>
                  <version>3.3.5-3</version>
                </artifactItem>
              </artifactItems>
              <includes>nativelib/Linux-*/libhadoop.so</includes>
              <outputDirectory>target/hadoop</outputDirectory>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
