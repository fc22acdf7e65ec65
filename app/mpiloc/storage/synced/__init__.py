"""Files whose latest synced state is in a journal, since HDFS cannot change a file in place.

    f                          the base: the file as it was before its first sync, with the sticky bit set
    .f.synced-<hash>/          its journal, named for the base's name, size and time, and so for no other file
        <id>                   bytes that were synced
        records/v1-<number>-<size>-<whole|changes>
        joined-<offset>        while the file is put together: the data files that concat has consumed

`layout` has these names, `pieces` and `state` what the records say, and `reader` the bytes. `filesystem` shows such a
file as it was synced. The writers are in `drafts`.
"""
