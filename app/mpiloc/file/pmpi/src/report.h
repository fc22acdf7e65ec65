/* `mpiloc exec --report`. */
#pragma once

#include "internal.h"

/* What this process has done with HDFS files, as file/usage.py declares it. Python counts all but the first. */
struct usage {
    int64_t buffered_calls, calls, local_bytes, remote_bytes, cache_bytes, written_bytes;
    double seconds;
};

EXPORTED extern struct usage mpiloc_usage;

/* Collective over COMM_WORLD, if a report is wanted. It needs no Python, which may have ended or never started. */
void write_report(void);
