"""Finishes the replacement, or takes back the append, that a killed job has left."""

from mpiloc.errors import MpilocError
from mpiloc.storage.commit.appending import Addition
from mpiloc.storage.commit.locks import lock_beside, lock_inside, locked_if_permitted
from mpiloc.storage.commit.replacement import Replacement
from mpiloc.storage.journal import Journal, journal_beside, journal_inside
from mpiloc.storage.locations import Location


def repair(output: Location) -> None:
    """Do nothing if this directory has no journal."""
    if journal_beside(output).find():
        with locked_if_permitted(lock_beside(output)):
            resume_if_left(journal_beside(output), lock_beside(output))
    if journal_inside(output).find():
        with locked_if_permitted(lock_inside(output)):
            resume_if_left(journal_inside(output), lock_inside(output))


def resume_if_left(file: Location, own_lock: Location) -> None:
    """Raise MpilocError if another user's replacement has left a gap, since only that user can enter its work."""
    entry = file.find()
    if entry is None:
        return
    journal = Journal.load(file)
    lock = own_lock.find()
    if journal and lock and lock.owner[0] == entry.owner[0]:
        (Addition if journal.is_append else Replacement)(journal, file).resume()
    elif journal and (gap := Replacement(journal, file).gap()):
        raise MpilocError(f"a job of the user {entry.owner[0]} was killed while it replaced {gap}, and must run again")
    elif lock:
        file.fs.remove(file.path)
