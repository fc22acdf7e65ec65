"""A file that is written in any order, and any number of times, on a file system that can only append.

    write --+-- a long run ------------------------------> part --+
            |                                                     +-- concat, rename --> the file
            +-- all else --> local store --+                      |
                                           +-- gap, at close --> part
       the old file, or zeros; a part that was rewritten --+

`target` is what is being replaced, `writer` and `reader` are one process's access, and `assembly` is the close.

A sync puts what is staged into the file's journal (see `synced`), and begins anew on top of that: `changes` stores the
bytes, `recording` adds the record, and `joining` makes an ordinary file again.
"""

from mpiloc.storage.staged.assembly import Part, commit, fill_gaps, find_gaps
from mpiloc.storage.staged.reader import StagedReader
from mpiloc.storage.staged.target import LayoutError, Target
from mpiloc.storage.staged.writer import StagedWriter

__all__ = ["LayoutError", "Part", "StagedReader", "StagedWriter", "Target", "commit", "fill_gaps", "find_gaps"]
