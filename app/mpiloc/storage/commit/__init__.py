"""Stage, check, publish: the only place that replaces or deletes users' data.

A writer notes what is at its target, and writes into a hidden `Staging` directory. Then it checks, under the target's
lock, that this is unchanged, and renames. `files` does that for one file, `trees` for files that go into a directory
which may exist, and `outputs` for a job's directory. `names` has `mpiloc rm` and `mpiloc mv`.

An output goes through `contents` (what is there), `rules` (whether it may go), `successors` (where its parts are
staged), `planning` (which renames publish it), `replacement` (those renames, under a journal) and `disposal` (what
becomes of the old files). `appending` adds parts instead, and `repairs` deals with a killed job's journal.
"""

from mpiloc.storage.commit.claims import Claim
from mpiloc.storage.commit.files import claim_file, extend_file, publish_file, remove_file, restore_file, writing
from mpiloc.storage.commit.outputs import StagedOutput
from mpiloc.storage.commit.rules import OutputSpec, Overwrite
from mpiloc.storage.commit.staging import Staging
from mpiloc.storage.commit.trees import StagedTree

__all__ = [
    "Claim",
    "OutputSpec",
    "Overwrite",
    "StagedOutput",
    "StagedTree",
    "Staging",
    "claim_file",
    "extend_file",
    "publish_file",
    "remove_file",
    "restore_file",
    "writing",
]
