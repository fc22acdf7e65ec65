// Assigns rows to partitions, and orders them so that each partition is one slice.
#include <numeric>
#include <vector>

#include "column.hpp"
#include "hash.hpp"

namespace {

Memory hash_partitions(nb::handle key_parts, uint32_t partitions, uint64_t salt) {
    Column keys(key_parts);
    Output<int32_t> chosen;
    {
        nb::gil_scoped_release unlocked;
        int32_t* out = chosen.room(keys.rows());
        for (size_t row = 0; row < keys.rows(); ++row) {
            out[row] = (fold(hash_bytes(keys[row]) ^ salt * salt_c, salt_a) >> 32) * partitions >> 32;
        }
        chosen.advance(keys.rows());
    }
    return chosen.release();
}

// A counting sort: the rows in order of partition, and where each partition ends.
nb::tuple order_by_partition(nb::handle buffer, uint32_t partitions) {
    Borrowed borrowed(buffer);
    auto chosen = borrowed.as<uint32_t>();
    Output<int32_t> order, ends;
    {
        nb::gil_scoped_release unlocked;
        std::vector<int32_t> next(partitions + 1);
        for (uint32_t partition : chosen) {
            if (partition >= partitions) throw std::out_of_range("a partition's number is out of range");
            ++next[partition + 1];
        }
        std::partial_sum(next.begin(), next.end(), next.begin());
        int32_t* out = order.room(chosen.size());
        for (size_t row = 0; row < chosen.size(); ++row) out[next[chosen[row]]++] = row;
        order.advance(chosen.size());
        ends.append(next.data(), partitions);
    }
    return nb::make_tuple(order.release(), ends.release());
}

}  // namespace

void bind_partition(nb::module_& module) {
    module.def("hash_partitions", hash_partitions);
    module.def("order_by_partition", order_by_partition);
}
