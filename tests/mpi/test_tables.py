import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from tests.support import PROGRAMS, mpiexec, resident

# programs/table_differential.py draws the tables and the columns from the seed.
QUERIES = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 2**32),
        "rows": st.tuples(*[st.sampled_from([0, 1, 40, 300, 300, 4000])] * 2),
        "forms": st.tuples(*[st.sampled_from(["csv", "json", "parquet", "coded", "result"])] * 2),
        "how": st.sampled_from([None, "inner", "left"]),
        "maps": st.booleans(),
        "keys": st.integers(0, 3),
        "aggregates": st.lists(st.sampled_from(["COUNT", "COUNT_DISTINCT", "SUM", "MIN", "MAX", "MEAN"]), max_size=4),
        "sort": st.sampled_from([False, True, "descending"]),
        "limit": st.sampled_from([None, None, 0, 3, 100]),
        "split_size": st.sampled_from([50, 1000, 1 << 20]),
        "memory": st.sampled_from(["1MiB", "1GiB"]),
    }
)
OVERFLOWING = {
    "seed": 5,
    "rows": [20_000, 20_000],
    "forms": ["parquet", "csv"],
    "how": "left",
    "maps": False,
    "keys": 3,
    "aggregates": ["COUNT_DISTINCT", "COUNT_DISTINCT", "MAX"],
    "sort": "descending",
    "limit": None,
    "split_size": 1000,
    "memory": "1MiB",
}


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_random_queries_give_duckdbs_answers(ranks, tmp_path):
    answers = []

    @settings(max_examples=50, phases=[Phase.explicit, Phase.generate])
    @example(OVERFLOWING)
    @given(QUERIES)
    def check(query):
        answers.append(ask(query | {"seed": query["seed"] + ranks}))

    with resident([*mpiexec(ranks), PROGRAMS / "table_differential.py", tmp_path]) as ask:
        check()
    assert answers[0]["spilled"]
    assert sum(answer["rows"] > 1 for answer in answers) >= 10
