#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi_library.h"

enum { FORMAT_VERSION = 1, LONGEST_HOST_NAME = 256 };

struct rank {
    struct usage usage;
    char host[LONGEST_HOST_NAME];
};

typedef int Gather(void *, int, word, void *, int, word, int, word);

struct usage mpiloc_usage;

static void print_string(FILE *out, const char *text) {
    fputc('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at; ++at) {
        bool is_plain = *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\';
        fprintf(out, is_plain ? "%c" : "\\u%04x", *at);
    }
    fputc('"', out);
}

static void print_rank(FILE *out, int number, const struct rank *rank) {
    const struct usage *usage = &rank->usage;
    /* %f would follow the program's locale. */
    int64_t microseconds = usage->seconds * 1e6;
    fprintf(out, "    {\"rank\": %d, \"host\": ", number);
    print_string(out, rank->host);
    fprintf(out, ", \"local_bytes\": %" PRId64 ", \"remote_bytes\": %" PRId64, usage->local_bytes, usage->remote_bytes);
    fprintf(out, ", \"cache_bytes\": %" PRId64, usage->cache_bytes);
    fprintf(out, ", \"written_bytes\": %" PRId64, usage->written_bytes);
    fprintf(out, ", \"calls\": %" PRId64, usage->calls + usage->buffered_calls);
    fprintf(out, ", \"seconds\": %" PRId64 ".%06" PRId64 "}", microseconds / 1000000, microseconds % 1000000);
}

static bool save(const char *path, const struct rank *ranks, int count) {
    int64_t local_bytes = 0, remote_bytes = 0, cache_bytes = 0;
    FILE *out = fopen(path, "w");
    if (!out) return false;
    for (int number = 0; number < count; ++number) {
        local_bytes += ranks[number].usage.local_bytes;
        remote_bytes += ranks[number].usage.remote_bytes;
        cache_bytes += ranks[number].usage.cache_bytes;
    }
    fprintf(out, "{\n  \"format_version\": %d,\n", FORMAT_VERSION);
    fprintf(out, "  \"local_bytes\": %" PRId64 ",\n  \"remote_bytes\": %" PRId64 ",\n", local_bytes, remote_bytes);
    fprintf(out, "  \"cache_bytes\": %" PRId64 ",\n", cache_bytes);
    fputs("  \"ranks\": [\n", out);
    for (int number = 0; number < count; ++number) {
        print_rank(out, number, &ranks[number]);
        fputs(number + 1 < count ? ",\n" : "\n", out);
    }
    fputs("  ]\n}\n", out);
    bool is_whole = !ferror(out);
    return fclose(out) == 0 && is_whole;
}

void write_report(void) {
    const char *path = getenv("_MPILOC_REPORT");
    if (!path) return;
    struct rank own = {.usage = mpiloc_usage};
    int rank, count, length;
    next_call("PMPI_Comm_rank")(comm_world(), (word)&rank, 0, 0, 0, 0);
    next_call("PMPI_Comm_size")(comm_world(), (word)&count, 0, 0, 0, 0);
    next_call("PMPI_Get_processor_name")((word)own.host, (word)&length, 0, 0, 0, 0);
    struct rank *ranks = calloc(rank == 0 ? count : 1, sizeof own);
    if (!ranks) fail("out of memory");
    Gather *gather = (void *)next_call("PMPI_Gather");
    gather(&own, sizeof own, byte_type(), ranks, sizeof own, byte_type(), 0, comm_world());
    if (rank == 0 && !save(path, ranks, count)) {
        fprintf(stderr, "mpiloc: %s cannot write the report %s: %s\n", own.host, path, strerror(errno));
        mark_failed();
    }
    free(ranks);
}
