/* The calls by which a rank can tell another that it has written, or learn that the other has: see buffering.h.
 *
 * Only MPI 3's names are here. mpi4py takes a later name's presence to mean that the MPI library has that function.
 */
#include "buffering.h"

/* As many as the longest of these calls has. The caller's stack always reaches that far. */
#define MORE_WORDS WORDS, word g, word h, word i, word j, word k, word l, word m
typedef int LongCall(MORE_WORDS);

/* While one thread waits in such a call, another may fill a buffer again. */
#define ORDERING_SYMBOL(symbol)                                       \
    EXPORTED int symbol(MORE_WORDS) {                                 \
        static void *_Atomic next;                                    \
        if (!next) next = next_call(#symbol);                         \
        if (holds_shared_bytes) release_shared_bytes();               \
        int code = ((LongCall *)next)(a, b, c, d, e, f, g, h, i, j, k, l, m); \
        if (holds_shared_bytes) release_shared_bytes();               \
        return code;                                                  \
    }
#define ORDERING(name) ORDERING_SYMBOL(MPI_##name) ORDERING_SYMBOL(PMPI_##name)

/* Messages. Even a receive tells a synchronous sender something. */
ORDERING(Send) ORDERING(Bsend) ORDERING(Rsend) ORDERING(Ssend)
ORDERING(Isend) ORDERING(Ibsend) ORDERING(Irsend) ORDERING(Issend)
ORDERING(Recv) ORDERING(Irecv) ORDERING(Mrecv) ORDERING(Imrecv)
ORDERING(Sendrecv) ORDERING(Sendrecv_replace)
ORDERING(Probe) ORDERING(Iprobe) ORDERING(Mprobe) ORDERING(Improbe)

/* Requests. */
ORDERING(Start) ORDERING(Startall) ORDERING(Request_get_status)
ORDERING(Wait) ORDERING(Waitall) ORDERING(Waitany) ORDERING(Waitsome)
ORDERING(Test) ORDERING(Testall) ORDERING(Testany) ORDERING(Testsome)

/* Collectives. */
ORDERING(Barrier) ORDERING(Ibarrier)
ORDERING(Bcast) ORDERING(Ibcast)
ORDERING(Gather) ORDERING(Igather) ORDERING(Gatherv) ORDERING(Igatherv)
ORDERING(Scatter) ORDERING(Iscatter) ORDERING(Scatterv) ORDERING(Iscatterv)
ORDERING(Allgather) ORDERING(Iallgather) ORDERING(Allgatherv) ORDERING(Iallgatherv)
ORDERING(Alltoall) ORDERING(Ialltoall) ORDERING(Alltoallv) ORDERING(Ialltoallv) ORDERING(Alltoallw) ORDERING(Ialltoallw)
ORDERING(Reduce) ORDERING(Ireduce) ORDERING(Allreduce) ORDERING(Iallreduce)
ORDERING(Reduce_scatter) ORDERING(Ireduce_scatter) ORDERING(Reduce_scatter_block) ORDERING(Ireduce_scatter_block)
ORDERING(Scan) ORDERING(Iscan) ORDERING(Exscan) ORDERING(Iexscan)
ORDERING(Neighbor_allgather) ORDERING(Ineighbor_allgather) ORDERING(Neighbor_allgatherv) ORDERING(Ineighbor_allgatherv)
ORDERING(Neighbor_alltoall) ORDERING(Ineighbor_alltoall) ORDERING(Neighbor_alltoallv) ORDERING(Ineighbor_alltoallv)
ORDERING(Neighbor_alltoallw) ORDERING(Ineighbor_alltoallw)
ORDERING(Comm_create) ORDERING(Comm_dup) ORDERING(Comm_split) ORDERING(Comm_split_type)

/* One-sided calls. */
ORDERING(Put) ORDERING(Rput) ORDERING(Get) ORDERING(Rget)
ORDERING(Accumulate) ORDERING(Raccumulate) ORDERING(Get_accumulate) ORDERING(Rget_accumulate)
ORDERING(Fetch_and_op) ORDERING(Compare_and_swap)
ORDERING(Win_fence) ORDERING(Win_sync) ORDERING(Win_free)
ORDERING(Win_start) ORDERING(Win_complete) ORDERING(Win_post) ORDERING(Win_wait) ORDERING(Win_test)
ORDERING(Win_lock) ORDERING(Win_unlock) ORDERING(Win_lock_all) ORDERING(Win_unlock_all)
ORDERING(Win_flush) ORDERING(Win_flush_all) ORDERING(Win_flush_local) ORDERING(Win_flush_local_all)
