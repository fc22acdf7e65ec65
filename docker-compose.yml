# The testbed: a NameNode, eight nodes (DataNode, sshd, MPICH) and a launcher. See docs/testbed.md.
name: mpiloc

x-container: &container
  image: mpiloc-testbed
  pull_policy: never
  init: true
  shm_size: 1gb
  stop_grace_period: 5s
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m}

x-node: &node
  <<: *container
  command: node
  depends_on: [namenode]
  cap_add: [NET_ADMIN] # to shape the link
  networks:
    default:
      aliases: [nodes]

x-mounts:
  - &app ./app:/opt/mpiloc/app:ro
  - &examples ./examples:/opt/mpiloc/examples:ro
  - &work ${WORK_DIR:-./work}:/work
  - &shared shared:/shared
  - &keys keys:/keys

services:
  namenode:
    <<: *container
    build: &build
      context: .
      target: testbed
      dockerfile: images/Dockerfile
      network: host
      args:
        BASE_IMAGE: ${BASE_IMAGE:-debian:bookworm-slim}
    hostname: namenode
    command: namenode
    ports: ["127.0.0.1:${WEB_PORT:-9870}:9870"]
    volumes: [*app, *work, *shared, "namenode:/data"]

  launcher:
    <<: *container
    hostname: launcher
    command: launcher
    depends_on: [node1, node2, node3, node4, node5, node6, node7, node8]
    environment:
      HYDRA_HOST_FILE: /etc/mpiloc/hostfile
    ports: ["127.0.0.1:${SSH_PORT:-2222}:22"]
    volumes: [*app, *examples, *work, *shared, *keys]
    # Stands for the whole cluster: a check in each container would take a visible share of two cores.
    healthcheck:
      test: [CMD, test, -f, /run/ready]
      interval: 10s
      start_period: 5m

  node1:
    <<: *node
    hostname: node1
    volumes: [*app, *examples, *work, *shared, *keys, "node1:/data"]

  node2:
    <<: *node
    hostname: node2
    volumes: [*app, *examples, *work, *shared, *keys, "node2:/data"]

  node3:
    <<: *node
    hostname: node3
    volumes: [*app, *examples, *work, *shared, *keys, "node3:/data"]

  node4:
    <<: *node
    hostname: node4
    volumes: [*app, *examples, *work, *shared, *keys, "node4:/data"]

  node5:
    <<: *node
    hostname: node5
    volumes: [*app, *examples, *work, *shared, *keys, "node5:/data"]

  node6:
    <<: *node
    hostname: node6
    volumes: [*app, *examples, *work, *shared, *keys, "node6:/data"]

  node7:
    <<: *node
    hostname: node7
    volumes: [*app, *examples, *work, *shared, *keys, "node7:/data"]

  node8:
    <<: *node
    hostname: node8
    volumes: [*app, *examples, *work, *shared, *keys, "node8:/data"]

  # `make up` runs it to install work/requirements.txt. Like a build, it reaches the index through the host's network.
  installer:
    <<: *container
    profiles: [installer]
    network_mode: host
    volumes: [*app, *work, *shared]

  # Started by the benchmarks alone.
  peers:
    <<: *container
    profiles: [peers]
    image: mpiloc-peers
    build:
      <<: *build
      target: peers
    hostname: peers
    command: peers
    volumes: [*app, *examples, *shared]

networks:
  default:
    # Compose's own name has an underscore, which reaches host names and breaks Java's URIs.
    name: ${COMPOSE_PROJECT_NAME}-net

volumes:
  keys:
  shared:
  namenode:
  node1:
  node2:
  node3:
  node4:
  node5:
  node6:
  node7:
  node8:
