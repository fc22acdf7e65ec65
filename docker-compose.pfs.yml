# Adds a parallel file system, as lustre://, and a disk of its own to each node. `make up PFS=1` uses it.
x-server: &server
  image: mpiloc-testbed
  pull_policy: never
  init: true
  stop_grace_period: 5s
  security_opt: ["no-new-privileges:true"]
  entrypoint: start-pfs

x-storage: &storage
  <<: *server
  command: storage
  depends_on: [mds]
  cap_add: [NET_ADMIN] # to shape the link

x-client: &client
  # To mount it through FUSE, which Docker's AppArmor profile forbids.
  cap_add: [SYS_ADMIN]
  devices: [/dev/fuse]
  security_opt: ["apparmor:unconfined"]
  environment:
    MPILOC_LUSTRE_ROOT: /pfs

services:
  mds:
    <<: *server
    hostname: mds
    command: metadata
    # The empty volume `pfs` tells later starts to include all this.
    volumes: ["mds:/var/lib/mfs", "pfs:/pfs"]

  oss1:
    <<: *storage
    hostname: oss1
    volumes: ["oss1:/var/lib/mfs"]

  oss2:
    <<: *storage
    hostname: oss2
    volumes: ["oss2:/var/lib/mfs"]

  launcher: *client

  node1:
    <<: *client
    volumes: ["scratch1:/scratch"]

  node2:
    <<: *client
    volumes: ["scratch2:/scratch"]

  node3:
    <<: *client
    volumes: ["scratch3:/scratch"]

  node4:
    <<: *client
    volumes: ["scratch4:/scratch"]

  node5:
    <<: *client
    volumes: ["scratch5:/scratch"]

  node6:
    <<: *client
    volumes: ["scratch6:/scratch"]

  node7:
    <<: *client
    volumes: ["scratch7:/scratch"]

  node8:
    <<: *client
    volumes: ["scratch8:/scratch"]

volumes:
  pfs:
  mds:
  oss1:
  oss2:
  scratch1:
  scratch2:
  scratch3:
  scratch4:
  scratch5:
  scratch6:
  scratch7:
  scratch8:
