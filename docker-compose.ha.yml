# Adds a standby NameNode, HTTPS and a second data directory. It needs volumes of its own: see docs/testbed.md.
x-settings: &settings ./images/hadoop/ha/core-site.xml:/etc/hadoop/core-site.xml:ro
x-client: &client
  depends_on: [standby] # A DataNode resolves the NameNodes' names only when it starts.
  volumes: [*settings]

services:
  namenode:
    command: ha-first
    volumes: [*settings, &https "./images/hadoop/ha/ssl-server.xml:/etc/hadoop/ssl-server.xml:ro", "edits:/edits"]

  standby:
    image: mpiloc-testbed
    pull_policy: never
    init: true
    stop_grace_period: 5s
    security_opt: ["no-new-privileges:true"]
    hostname: standby
    command: ha-second
    volumes: [*settings, *https, "edits:/edits", "standby:/data", "shared:/shared", "./app:/opt/mpiloc/app:ro"]

  launcher: *client
  node1: *client
  node2: *client
  node3: *client
  node4: *client
  node5: *client
  node6: *client
  node7: *client
  node8: *client

volumes:
  edits:
  standby:
