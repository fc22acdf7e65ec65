"""Drives the testbed from the host: Compose, the docker SDK, and Fabric over ssh."""
