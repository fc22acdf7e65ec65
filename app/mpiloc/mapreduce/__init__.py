"""The MapReduce engine. MPI starts only when a job runs."""
