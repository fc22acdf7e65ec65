import sys

from invoke.collection import Collection
from invoke.program import Program

from deploy import tasks
from mpiloc.errors import MpilocError, describe

try:
    Program(namespace=Collection.from_module(tasks), name="deploy", binary="python -m deploy").run()
except (OSError, MpilocError) as error:
    sys.exit(describe(error))
