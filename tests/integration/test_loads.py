import shlex

from tests.integration.cluster import new_name
from tests.mpi.test_loads import check_a_week


def test_a_week_of_nightly_loads(cluster):
    name = new_name()

    def load(*words, **options):
        program = f"python programs/nightly.py hdfs:///{name} {' '.join(map(str, words))}"
        cluster.sh(f"MPILOC_LOCK_TIMEOUT=2 mpiexec -n 2 {program}", **options)

    expected = check_a_week(load)
    query = (
        f"import mpiloc; print(mpiloc.sql('select id, day(day) from t order by id', t=mpiloc.parquet('hdfs:///{name}'))"
    )
    printed = cluster.sh(f"python -c {shlex.quote(query + '.run().to_arrow().to_pydict().values())')}").stdout
    assert printed == f"dict_values({list(map(list, zip(*expected, strict=True)))})\n"
