"""A file that is written in any order, and any number of times, on a file system that can only append.

    write --+-- a long run ------------------------------> part --+
            |                                                     +-- concat, rename --> the file
            +-- all else --> local store --+                      |
                                           +-- gap, at close --> part
       the old file, or zeros; a part that was rewritten --+

`target` is what is being replaced, `writer` and `reader` are one process's access, and `assembly` is the close.

A sync puts the draft into the file's journal (see `synced`), and begins a new one on top of that: `changes` stores the
bytes, `recording` adds the record, and `joining` makes an ordinary file again.
"""

from mpiloc.storage.drafts.assembly import Part, commit, fill_gaps, find_gaps
from mpiloc.storage.drafts.reader import DraftReader
from mpiloc.storage.drafts.target import LayoutError, Target
from mpiloc.storage.drafts.writer import DraftWriter

__all__ = ["DraftReader", "DraftWriter", "LayoutError", "Part", "Target", "commit", "fill_gaps", "find_gaps"]
