# Where both of the other overlays apply.
services:
  standby:
    depends_on: [kdc]
    volumes:
      - ./images/kerberos/security.xml:/etc/hadoop/security.xml:ro
      - kerberos:/kerberos
