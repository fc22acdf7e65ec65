# Adds a KDC, and turns on Kerberos, block tokens, SASL and short-circuit reads. `make up SECURE=1` uses it.
x-secured: &secured
  depends_on: [kdc]
  volumes:
    - ./images/kerberos/security.xml:/etc/hadoop/security.xml:ro
    - kerberos:/kerberos

services:
  kdc:
    image: mpiloc-testbed
    pull_policy: never
    init: true
    stop_grace_period: 5s
    security_opt: ["no-new-privileges:true"]
    hostname: kdc
    entrypoint: start-kdc
    volumes: ["kerberos:/kerberos"]

  namenode: *secured
  launcher: *secured
  node1: *secured
  node2: *secured
  node3: *secured
  node4: *secured
  node5: *secured
  node6: *secured
  node7: *secured
  node8: *secured

volumes:
  kerberos:
