"""Drives the testbed from the host: Compose, the docker SDK, and Fabric over ssh."""

import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent

# `make get` publishes through mpiloc's storage layer, which needs neither the kernels nor any library.
sys.path.append(str(CHECKOUT / "app"))
