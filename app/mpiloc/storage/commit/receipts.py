"""Lets a retry know the output that an earlier attempt published just before it failed."""

import hashlib

from mpiloc.runtime import attempts
from mpiloc.storage.commit.contents import Contents
from mpiloc.storage.locations import Location


def write_receipt(staged: Contents) -> None:
    """Call it before the output is published, since the attempt may end right after that."""
    if receipt := _receipt_of(staged, report=None):
        receipt.fs.makedirs(receipt.path)


def has_receipt(output: Contents, report: str | None) -> bool:
    """Tell whether an earlier attempt wrote all these files, and nobody has changed them."""
    receipt = _receipt_of(output, report) if attempts.earlier() else None
    return receipt is not None and receipt.find() is not None


def _receipt_of(contents: Contents, report: str | None) -> Location | None:
    """A rename keeps a file's stamp. The report is written after the rest."""
    if not attempts.receipts():
        return None
    entries = [
        entries[name]
        for folder, entries in contents.folders.items()
        for name in contents.names_in(folder)
        if name != report
    ]
    stamps = sorted(entry.stamp for entry in entries if not entry.is_directory)
    return Location.parse(attempts.receipts()) / hashlib.blake2b(repr(stamps).encode(), digest_size=16).hexdigest()
