"""What `MPI.File`'s methods do on HDFS, and how they fail. `File` gives each of its methods the text of its family."""

_FAMILIES = {
    "Close": """Finish pending calls, and publish what was written, whole. Collective.

    After a failed write it raises that error on every rank, and an earlier file stays. So it does, with
    ERR_FILE_IN_USE or ERR_FILE_EXISTS, if another writer has changed or created the file since `Open`.""",
    "free": "Call `Close`, unless the file is closed.",
    "Read Read_at Read_shared": """Read through the view, at an offset, this rank's pointer or the shared pointer.

    Not collective. Scattered extents are read by data sieving. At the file's end, `status` counts what was read.
    Raises ERR_ACCESS under MODE_WRONLY, and ERR_IO if a block has no intact replica or the file has been replaced.""",
    "Read_all Read_at_all Read_ordered": """Read on all the ranks. Collective.

    Where their views interleave, it is two-phase I/O: each byte is read once, on a host that holds it. It fails as
    `Read` does.""",
    "Write Write_at Write_shared": """Write through the view, at an offset, this rank's pointer or the shared pointer.

    Not collective. Later reads of this handle see the bytes; other programs do after `Close`, or at once under HFLUSH.
    Raises ERR_READ_ONLY under MODE_RDONLY; and ERR_NO_SPACE, ERR_QUOTA or ERR_IO if the bytes cannot be kept, after
    which `Close` fails.""",
    "Write_all Write_at_all Write_ordered": "Write on all the ranks. Collective. It fails as `Write` does.",
    "Iread Iread_at Iread_shared Iwrite Iwrite_at Iwrite_shared Iread_all Iread_at_all Iwrite_all Iwrite_at_all": """\
Start a read or a write on a thread, and give its request. Those with `_all` are collective.

    A bad argument raises at once, and any other error of the blocking call when the request is completed.""",
    "Read_all_begin Read_at_all_begin Read_ordered_begin Write_all_begin Write_at_all_begin Write_ordered_begin": """\
Start a split collective call on a thread. Raises ERR_IO if another is under way.""",
    "Read_all_end Read_at_all_end Read_ordered_end Write_all_end Write_at_all_end Write_ordered_end": """\
Wait for the split collective call, and raise its error, or ERR_IO if none has begun.""",
    "Sync": """Make all that the ranks have written durable, and visible to the next opening. Collective.

    Raises any rank's failure on all.""",
    "Seek Seek_shared": """Move this rank's pointer or, collectively, the shared one, by etypes of the view.

    Raises ERR_ARG for an offset before the start, and ERR_UNSUPPORTED_OPERATION under MODE_SEQUENTIAL.""",
    "Get_position Get_position_shared": """Give this rank's pointer, or the shared one, in etypes. Not collective.

    The first raises ERR_UNSUPPORTED_OPERATION under MODE_SEQUENTIAL.""",
    "Get_byte_offset": "Give the byte at which an etype of the view lies. Raises ERR_ARG for a negative offset.",
    "Set_view": """Choose the bytes that this rank sees, and move both pointers to their start. Collective.

    Raises on all the ranks: ERR_IO for displacements that are negative, decrease, or overlap in a writable file;
    ERR_TYPE or ERR_ARG for any other view that MPI forbids; and ERR_UNSUPPORTED_DATAREP for `external32`.""",
    "Get_view": "Give the view's displacement, etype, file type and representation. Not collective.",
    "Get_type_extent": "Give a datatype's extent in the file, which is its extent in memory. Not collective.",
    "Get_size": """Give the size in bytes, with every write of this handle that has returned. Not collective.

    Under HFLUSH, the ranks that do not write learn it at the next collective write or `Sync`.""",
    "Set_size Preallocate": """Truncate the file or extend it with zeros; `Preallocate` only extends. Collective.

    Raises ERR_ARG unless all the ranks give the same size, and ERR_READ_ONLY under MODE_RDONLY.""",
    "Get_amode Get_group Get_info": "Give the mode, the ranks or the hints with which it is open. Not collective.",
    "Set_info": "Change `hdfs_buffersize`; the other hints stay. Collective. Raises ERR_INFO_VALUE for a bad value.",
    "Set_atomicity Get_atomicity": "Set, collectively, or tell whether accesses that overlap are serialized.",
    "Get_errhandler Set_errhandler Call_errhandler": """The handler is ERRORS_RETURN, so errors are exceptions.

    Setting another raises ERR_UNSUPPORTED_OPERATION.""",
    "py2f toint": "Raise ERR_UNSUPPORTED_OPERATION: C and Fortran can take only what `mpiloc exec` has opened.",
}

DOCSTRINGS = {name: text for names, text in _FAMILIES.items() for name in names.split()}
