"""Fits a linear model by stochastic gradient descent: mpiexec python train.py TABLE WEIGHTS.npy

The table is Parquet. Its column `label` is predicted from all the others.
"""

import sys

import numpy as np
from mpi4py import MPI

import mpiloc

EPOCHS = 3
BATCH_SIZE = 256
LEARNING_RATE = 0.1

comm = MPI.COMM_WORLD
weights = None
for epoch in range(EPOCHS):
    # Every rank gets as many batches, so each Allreduce is met by all the others.
    for batch in mpiloc.scan(mpiloc.parquet(sys.argv[1]), batch_size=BATCH_SIZE, equal=True, seed=epoch):
        columns = map(np.asarray, batch.drop_columns("label").columns)
        features = np.column_stack([*columns, np.ones(BATCH_SIZE)])
        if weights is None:
            weights = np.zeros(features.shape[1])
        errors = features @ weights - np.asarray(batch["label"])
        gradient = features.T @ errors / (BATCH_SIZE * comm.size)
        comm.Allreduce(MPI.IN_PLACE, gradient)
        weights -= LEARNING_RATE * gradient
if weights is None:
    sys.exit(f"{sys.argv[1]} needs at least {BATCH_SIZE} rows for each rank")
if comm.rank == 0:
    with mpiloc.open(sys.argv[2], "wb") as output:
        np.save(output, weights)
