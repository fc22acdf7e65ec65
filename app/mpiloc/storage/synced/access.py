"""A journal is open to those who may use its file. Its directories say so, and the files in them are open to all."""

from mpiloc.storage.protocol import Attributes

FILE_PERMISSION = 0o644

_READ = 0o444
_READ_WRITE = 0o666
_OWNER = 0o700


def for_directory(file: Attributes) -> Attributes:
    """Who may read the file may enter the directory."""
    acl = tuple((entry, _searchable(rights)) for entry, rights in file.acl)
    return Attributes(_searchable(file.permission) | _OWNER, file.owner, acl)


def _searchable(rights: int) -> int:
    return rights & _READ_WRITE | (rights & _READ) >> 2
