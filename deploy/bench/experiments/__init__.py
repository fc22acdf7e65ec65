"""The experiments, by name. `make bench` runs the default ones, and `ONLY=` any."""

from deploy.bench.experiments import (
    cache,
    collectives,
    connector,
    engine,
    growth,
    locality,
    peers,
    programs,
    recovery,
    scale,
    secure,
    sequences,
    storage,
    streaming,
    syncs,
    tables,
)

DEFAULT = (
    *("connector", "short-calls", "near", "syncs", "locality", "links", "storage"),
    *("cache", "cache-network", "cache-passes", "cache-scale", "scale", "startup", "growth"),
)

EXPERIMENTS = {
    experiment.name: experiment
    for experiment in (
        connector.CONNECTOR,
        connector.LANGUAGES,
        connector.WRITERS,
        programs.SHORT_CALLS,
        programs.NEAR,
        syncs.SYNCS,
        collectives.COLLECTIVES,
        locality.LOCALITY,
        locality.LINKS,
        locality.COUNTERS,
        storage.STORAGE,
        cache.SPEED,
        cache.NETWORK,
        cache.PASSES,
        cache.SCALE,
        scale.SCALE,
        engine.STARTUP,
        engine.MEMORY,
        engine.RECORDS,
        growth.GROWTH,
        engine.STRAGGLER,
        recovery.CHECKPOINT,
        recovery.RETRY,
        recovery.SATURATED,
        peers.ON_FILES,
        peers.WORDCOUNT,
        peers.TERASORT,
        tables.PEERS,
        tables.ON_HDFS,
        sequences.RACE,
        sequences.KMERS,
        sequences.MOTIFS,
        streaming.STREAM,
        secure.SHORT_CIRCUIT,
        secure.SECURE_LINKS,
    )
}
