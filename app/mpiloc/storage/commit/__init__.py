"""Stage, check, publish: the only place that replaces or deletes users' data.

A writer takes a `Claim` on its target, which remembers what is there. It writes into a hidden `Staging` directory. Then
it checks the claim, under the target's lock, and renames. `files` does that for one file, `outputs` for a job's output
directory, and `trees` for files that go into a directory which may exist. `names` has `mpiloc rm` and `mpiloc mv`.
"""

from mpiloc.storage.commit.claims import Claim
from mpiloc.storage.commit.files import claim_file, extend_file, publish_file, remove_file, restore_file, writing
from mpiloc.storage.commit.outputs import StagedOutput
from mpiloc.storage.commit.staging import Staging
from mpiloc.storage.commit.trees import StagedTree

__all__ = [
    "Claim",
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
