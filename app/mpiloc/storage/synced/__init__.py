"""Files whose latest synced state is in a journal, since HDFS cannot change a file in place.

    f                          the base: the file as it was before its first sync, with the sticky bit set
    .f.synced-<hash>-<hash>/   its journal, named for the base's name and for its size and time, so for no other file
        <id>                   bytes that were synced
        records/v1-<number>-<size>-<whole|changes>
        records/turn-<id>/     where the writer that is to add the next record stages it
        finishing/             the file is about to be replaced by the one that was put together
        joined-<offset>        while the file is put together: the data files that concat has consumed

`layout` has these names, `pieces` and `state` what the records say, and `reader` the bytes. `filesystem` shows such a
file as it was synced. The writers are in `staged`, and find each other through `peers`.
"""
