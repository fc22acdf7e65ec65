import pytest

from mpiloc.kernels import use_simd


@pytest.fixture(params=[True, False], ids=["best", "portable"], scope="module")
def each_path(request):
    """On a machine without AVX2, the best path is the portable one."""
    assert use_simd(request.param) <= request.param
    yield
    use_simd(True)
