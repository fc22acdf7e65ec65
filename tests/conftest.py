import signal

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# `perf record` does the same to this one.
signal.signal(signal.SIGUSR2, signal.SIG_DFL)


def pytest_make_parametrize_id(val, argname):
    """A gzip header holds the time, and the processes of `make test` must all find the same ids."""
    return argname if isinstance(val, bytes) and b"\x1f\x8b" in val else None
