"""Keeps the blocks that a host has read on its own disk, and so gives hosts to the blocks of any back end.

    DIR/mpiloc-cache-<uid>/v1/     only its user can enter it
        usage                      the bytes in use, and the lock of all who change them
        <hash of the URL>/         an entry
            source                 the version and the URL; its time is that of the entry's last use
            <version>.<number>     a block, and its CRC-32

A version is a hash of what the back end says changes with a file's bytes, so an old block is never asked for again.
Whatever is wrong with a block makes it a miss.

`settings` says where the cache is, `entries` reads and writes its files, and `space` keeps it within its size. `local`
is one host's cache, `reader` reads through it, and `holders` gives a file's blocks the hosts that hold them.
"""
