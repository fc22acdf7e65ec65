"""Who may use a replacement: those who could use what it replaces, and nobody else."""

from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Attributes
from mpiloc.storage.synced.access import for_directory
from mpiloc.storage.synced.layout import RECORDS, journal_of

_GROUP = 0o070
_OTHERS = 0o007
_READ = 0o444
_OWNING_GROUP = "access:group:"


def take_over(staged: Location, old: Attributes) -> None:
    """Give a staged file the attributes of what it replaces, as far as this user may."""
    fs = staged.fs
    fs.set_attributes(staged.path, old)
    owner = fs.stat(staged.path).owner
    if owner != old.owner:
        fs.set_attributes(staged.path, _with_owner(old, owner))


def _with_owner(old: Attributes, owner: tuple[str, str]) -> Attributes:
    """The rights of the old group must not pass to the new one. An ACL can keep them for the old owner and group."""
    of_user, of_group, of_others = (old.permission >> shift & 0o7 for shift in (6, 3, 0))
    entries = dict(old.acl)
    if _OWNING_GROUP not in entries:
        rights = of_group if owner[1] == old.owner[1] else of_group & of_others
        return old._replace(owner=owner, permission=old.permission & ~_GROUP | rights << 3)
    # Here the mode has the mask, which is about to widen.
    access = {key: rights & of_group for key, rights in entries.items() if key.startswith("access:")}
    if owner[0] != old.owner[0]:
        access[f"access:user:{old.owner[0]}"] = of_user
    if owner[1] != old.owner[1]:
        named = f"access:group:{old.owner[1]}"
        access[named] = access.get(named, 0) | access[_OWNING_GROUP]
        access[_OWNING_GROUP] &= of_others
    mask = 0
    for rights in access.values():
        mask |= rights
    acl = tuple(sorted((entries | access).items()))
    return old._replace(owner=owner, acl=acl, permission=old.permission & ~_GROUP | mask << 3)


def closed_classes(permission: int) -> int:
    """Give the bits of the group and of the others, where those may not read."""
    return sum(rights for rights in (_GROUP, _OTHERS) if not permission & rights & _READ)


def share_journal(file: Location) -> None:
    """Open a file's journal to those who may now use the file, and to no others."""
    journal = file.at(journal_of(file.plain_fs.stat(file.path)))
    wanted = for_directory(file.plain_fs.attributes(file.path))
    file.fs.makedirs((journal / RECORDS).path, 0o700)
    take_over(journal / RECORDS, wanted)
    take_over(journal, wanted)


def restrict(part: Location, old: Attributes) -> None:
    """A new part keeps what it has inherited, but is closed to all who could not read the old one."""
    inherited = part.fs.attributes(part.path)
    if old.acl:
        wanted = inherited._replace(acl=old.acl, permission=old.permission | 0o200, owner=old.owner)
    else:
        wanted = inherited._replace(permission=inherited.permission & ~closed_classes(old.permission), owner=old.owner)
    if wanted != inherited:
        take_over(part, wanted)
