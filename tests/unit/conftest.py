import pytest

from mpiloc.kernels import use_simd
from tests.unit.reading import records_of


@pytest.fixture(params=[True, False], ids=["best", "portable"], scope="module")
def each_path(request):
    """On a machine without AVX2, the best path is the portable one."""
    assert use_simd(request.param) <= request.param
    yield
    use_simd(True)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Save a file, and read it split by split."""
    folder = tmp_path_factory.mktemp("formats")

    def read(kind, data, split_size=1 << 30, name="input", **options):
        (folder / name).write_bytes(data)
        return records_of(kind(folder / name, **options), split_size)

    return read
