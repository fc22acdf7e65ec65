<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <property><name>fs.defaultFS</name><value>hdfs://testbed</value></property>
  <property><name>testbed.data.dirs</name><value>/data/blocks,[DISK]file:///data/more-blocks</value></property>
  <property><name>mpiloc.lustre.root</name><value>/shared</value></property>

  <property><name>dfs.nameservices</name><value>testbed</value></property>
  <property><name>dfs.ha.namenodes.testbed</name><value>first,second</value></property>
  <property><name>dfs.namenode.rpc-address.testbed.first</name><value>namenode:8020</value></property>
  <property><name>dfs.namenode.rpc-address.testbed.second</name><value>standby:8020</value></property>
  <property><name>dfs.namenode.http-address.testbed.first</name><value>namenode:9870</value></property>
  <property><name>dfs.namenode.http-address.testbed.second</name><value>standby:9870</value></property>
  <property><name>dfs.namenode.https-address.testbed.first</name><value>namenode:9871</value></property>
  <property><name>dfs.namenode.https-address.testbed.second</name><value>standby:9871</value></property>
  <!-- Final, or hdfs-default.xml, which is read later, would win. -->
  <property><name>dfs.http.policy</name><value>HTTP_AND_HTTPS</value><final>true</final></property>
  <!-- Hadoop's guide requires it for Observers: with it, one refuses a client that cannot tell stale answers. -->
  <property><name>dfs.namenode.state.context.enabled</name><value>true</value><final>true</final></property>
  <property><name>dfs.namenode.shared.edits.dir</name><value>file:///edits/log</value></property>
  <property>
    <name>dfs.client.failover.proxy.provider.testbed</name>
    <value>org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider</value>
  </property>

  <!-- Only the secure testbed has it. -->
  <xi:include xmlns:xi="http://www.w3.org/2001/XInclude" href="/etc/hadoop/security.xml"><xi:fallback/></xi:include>
</configuration>
