<?xml version="1.0" encoding="UTF-8"?>
<!-- The store is made at first start. Its volume guards it; Java merely insists on a password. -->
<configuration>
  <property><name>ssl.server.keystore.location</name><value>/edits/https.p12</value></property>
  <property><name>ssl.server.keystore.type</name><value>pkcs12</value></property>
  <property><name>ssl.server.keystore.password</name><value>testbed</value></property>
</configuration>
