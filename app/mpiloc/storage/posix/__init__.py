"""What the operating system has mounted: a host's own disks, and network file systems such as Lustre and NFS."""
