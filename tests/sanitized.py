"""Builds the kernels with AddressSanitizer and UBSan, and runs the tests that feed them random input."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
BUILD = CHECKOUT / "build/sanitized"
FLAGS = "-O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
TESTS = [
    "kernels",
    "hash_tables",
    "csv",
    "packed",
    "sorting",
    "formats",
    "fastq",
    "kmers",
    "motifs",
    "tera",
    "thrift",
    "replica",
    "store",
    "placement",
]


def build_and_start_again():
    settings = [f"-DPython_EXECUTABLE={sys.executable}", f"-DCMAKE_CXX_FLAGS={FLAGS}"]
    subprocess.run(["cmake", "--log-level=ERROR", "-S", CHECKOUT, "-B", BUILD, *settings], check=True)
    subprocess.run(
        ["cmake", "--build", BUILD, "--target", "_mpiloc_native", "--parallel", str(os.cpu_count())],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    # Python links neither library, and the sanitizer must find C++'s exceptions when it starts.
    libraries = [
        subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    # With the system's allocator, Python's and Arrow's buffers get red zones too.
    allocators = {"PYTHONMALLOC": "malloc", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    sanitizer = {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0"}
    os.execve(sys.executable, [sys.executable, __file__, "built"], os.environ | allocators | sanitizer)


def run_tests():
    import pytest

    spec = importlib.util.spec_from_file_location("_mpiloc_native", next(BUILD.glob("_mpiloc_native*.so")))
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    return pytest.main(["--capture=sys", *(str(CHECKOUT / f"tests/unit/test_{name}.py") for name in TESTS)])


sys.exit(run_tests() if sys.argv[1:] else build_and_start_again())
