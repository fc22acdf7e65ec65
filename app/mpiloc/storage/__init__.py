"""File systems behind one small protocol. Nothing here knows of MPI, so nothing is collective."""

from mpiloc.storage.hosts import HostNames
from mpiloc.storage.listing import find_files
from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Block, Entry, FileSystem, ReadCount, Reader, StoredFile, Writer

__all__ = [
    "Block",
    "Entry",
    "FileSystem",
    "HostNames",
    "Location",
    "ReadCount",
    "Reader",
    "StoredFile",
    "Writer",
    "find_files",
]
