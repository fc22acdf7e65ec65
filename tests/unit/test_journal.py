import json

import pytest

from mpiloc import MpilocError
from mpiloc.storage import Location
from mpiloc.storage.journal import Journal, Step

FIELDS = {"output": "", "work": "w", "in_pieces": [], "suffix": ".csv", "report": None, "marker_time": 7}


def loaded(path, version):
    path.write_text(json.dumps({"format_version": version, "steps": [["day=1", [1, 2, 3], True]], **FIELDS}))
    return Journal.load(Location.parse(path))


def test_a_journal_of_version_1_is_a_replacements(tmp_path):
    assert loaded(tmp_path / "journal", 1) == Journal(steps=[Step("day=1", (1, 2, 3), True)], is_append=False, **FIELDS)


def test_a_later_version_is_refused(tmp_path):
    with pytest.raises(MpilocError, match="later release"):
        loaded(tmp_path / "journal", 3)
