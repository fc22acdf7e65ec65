#include "bytes.hpp"
#ifdef __GLIBC__
#include <malloc.h>
#endif
#include "simd.hpp"

void bind_balance(nb::module_&);
void bind_counts(nb::module_&);
void bind_csv(nb::module_&);
void bind_delimited(nb::module_&);
void bind_extents(nb::module_&);
void bind_fasta(nb::module_&);
void bind_fastq(nb::module_&);
void bind_groups(nb::module_&);
void bind_kmer_bins(nb::module_&);
void bind_kmer_counts(nb::module_&);
void bind_motifs(nb::module_&);
void bind_pack(nb::module_&);
void bind_partition(nb::module_&);
void bind_replica(nb::module_&);
void bind_rows(nb::module_&);
void bind_sort(nb::module_&);
void bind_store(nb::module_&);
void bind_take(nb::module_&);
void bind_tera(nb::module_&);
void bind_text(nb::module_&);
void bind_thrift(nb::module_&);
void bind_unpack(nb::module_&);

NB_MODULE(_mpiloc_native, module) {
    // Daemon threads and aborted jobs leave objects alive at exit, which is no leak.
    nb::set_leak_warnings(false);
    module.def("use_simd", [](bool wanted) { return simd_enabled = wanted && simd_supported(); });
    module.def("recycle_memory", [] {
#ifdef __GLIBC__
        mallopt(M_MMAP_THRESHOLD, 8 << 20);
        mallopt(M_TRIM_THRESHOLD, 24 << 20);
#endif
    });
    module.def("release_memory", [] {
#ifdef __GLIBC__
        malloc_trim(0);
#endif
    });
    bind_balance(module);
    bind_counts(module);
    bind_csv(module);
    bind_delimited(module);
    bind_extents(module);
    bind_fasta(module);
    bind_fastq(module);
    bind_groups(module);
    bind_kmer_bins(module);
    bind_kmer_counts(module);
    bind_motifs(module);
    bind_pack(module);
    bind_partition(module);
    bind_replica(module);
    bind_rows(module);
    bind_sort(module);
    bind_store(module);
    bind_take(module);
    bind_tera(module);
    bind_text(module);
    bind_thrift(module);
    bind_unpack(module);
}
