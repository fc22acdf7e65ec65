<?xml version="1.0" encoding="UTF-8"?>
<!-- Both site files include this one where it is mounted. But for the last, these are all Hadoop's own settings. -->
<configuration>
  <property><name>hadoop.security.authentication</name><value>kerberos</value></property>
  <property><name>dfs.namenode.kerberos.principal</name><value>hdfs/_HOST@MPILOC.TEST</value></property>
  <property><name>dfs.datanode.kerberos.principal</name><value>hdfs/_HOST@MPILOC.TEST</value></property>
  <!-- A client fills in _HOST from reverse DNS, which in Docker gives a container's name. -->
  <property><name>dfs.namenode.kerberos.principal.pattern</name><value>hdfs/*@MPILOC.TEST</value></property>
  <property><name>hadoop.security.service.user.name.key.pattern</name><value>hdfs/*@MPILOC.TEST</value></property>
  <property><name>dfs.namenode.keytab.file</name><value>/etc/hadoop.keytab</value></property>
  <property><name>dfs.datanode.keytab.file</name><value>/etc/hadoop.keytab</value></property>

  <property><name>hadoop.http.filter.initializers</name><value>org.apache.hadoop.security.AuthenticationFilterInitializer</value></property>
  <property><name>hadoop.http.authentication.type</name><value>kerberos</value></property>
  <property><name>hadoop.http.authentication.kerberos.principal</name><value>*</value></property>
  <property><name>hadoop.http.authentication.kerberos.keytab</name><value>/etc/hadoop.keytab</value></property>
  <property><name>dfs.web.authentication.kerberos.principal</name><value>*</value></property>
  <property><name>dfs.web.authentication.kerberos.keytab</name><value>/etc/hadoop.keytab</value></property>

  <property><name>dfs.block.access.token.enable</name><value>true</value></property>
  <!-- One minute, where Hadoop has ten hours, so that a test can outlast a token. -->
  <property><name>dfs.block.access.token.lifetime</name><value>1</value></property>
  <property><name>dfs.data.transfer.protection</name><value>authentication</value></property>
  <!-- Or a DataNode would insist on HTTPS, or on privileged ports. -->
  <property><name>ignore.secure.ports.for.testing</name><value>true</value></property>

  <property><name>fs.trash.interval</name><value>1440</value></property>

  <property><name>dfs.client.read.shortcircuit</name><value>true</value></property>
  <property><name>dfs.domain.socket.path</name><value>/run/hdfs/dn._PORT</value></property>
  <property><name>dfs.datanode.data.dir.perm</name><value>700</value></property>
  <property><name>mpiloc.read.direct</name><value>false</value></property>
</configuration>
