import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.strategies import PLACEMENTS, TEXTS
from tests.support import MPILOC, PROGRAMS, mpiexec, read_counts, resident, run


def check_counts_match_python(ask, examples):
    @settings(max_examples=examples)
    @given(
        st.lists(TEXTS, min_size=1, max_size=3),
        st.sampled_from(["passages", "lines"]),
        st.integers(1, 40) | st.integers(1, 5000),
        PLACEMENTS,
    )
    def check(texts, text_format, split_size, placement):
        options = {"split_size": split_size, "placement": placement}
        answer = ask({"texts": [text.hex() for text in texts], "format": text_format, "options": options})
        expected = Counter(word for text in texts for word in text.split())
        rows = bytes.fromhex(answer["rows"]).split(b"\n")[:-1]
        assert sorted(rows) == sorted(b"%s\t%d" % row for row in expected.items())
        assert answer["input_bytes"] == answer["read_bytes"] == sum(map(len, texts))

    check()


@pytest.mark.parametrize(("ranks", "simd"), [(1, "1"), (2, "0"), (5, "1"), (8, "1")])
def test_counts_match_python_for_any_split_size_and_placement(ranks, simd, tmp_path):
    with resident([*mpiexec(ranks), PROGRAMS / "count_words.py", tmp_path], env={"MPILOC_SIMD": simd}) as ask:
        check_counts_match_python(ask, 40)


def test_command_starts_its_own_ranks_and_reports(tmp_path):
    text = b"to be or\nnot to be\n" * 50_000
    (tmp_path / "book.txt").write_bytes(text)
    done = run(MPILOC, "wordcount", "book.txt", "-o", "out", "-n", 2, "--report", "report.json", cwd=tmp_path)
    assert read_counts(tmp_path / "out") == Counter(text.split())
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["_SUCCESS", "part-00000", "part-00001"]
    assert done.stdout == ""
    assert "balance" in done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["input_bytes"], report["local_bytes"], report["remote_bytes"]) == (len(text), len(text), 0)
    assert 0 < report["seconds"]["map"] <= report["seconds"]["total"]
    assert sum(rank["input_bytes"] for rank in report["ranks"]) == len(text)
    assert all(rank["host"] and rank["peak_rss_bytes"] > 0 and rank["read_seconds"] >= 0 for rank in report["ranks"])


def test_command_joins_the_ranks_of_a_launcher(tmp_path):
    (tmp_path / "in").write_bytes(b"a b a")
    run(*mpiexec(3), MPILOC, "wordcount", tmp_path / "in", "-o", tmp_path / "out", "-n", 2)
    assert read_counts(tmp_path / "out") == {b"a": 2, b"b": 1}
    assert len(list((tmp_path / "out").glob("part-*"))) == 3
