"""Runs a plan: puts its scans where the blocks are, moves its rows, and publishes its output. MPI starts only then."""
