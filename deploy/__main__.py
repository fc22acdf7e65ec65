import sys

from invoke.collection import Collection
from invoke.program import Program

from deploy import tasks

try:
    Program(namespace=Collection.from_module(tasks), name="deploy", binary="python -m deploy").run()
except OSError as error:
    sys.exit(f"{error.filename}: {error.strerror}" if error.filename else str(error))
