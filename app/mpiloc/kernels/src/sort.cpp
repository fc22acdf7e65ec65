// The order of byte strings: unsigned, and a prefix first.
#include <numeric>
#include <optional>
#include <vector>

#include "column.hpp"
#include "packed.hpp"
#include "pages.hpp"
#include "spread_column.hpp"

namespace {

// Eight bytes of a key as a number, so that most comparisons never visit the key. `length` is 9 if more follow.
struct Entry {
    uint64_t prefix;
    uint32_t length;
    uint32_t row;

    bool operator<(const Entry& other) const {
        return prefix != other.prefix ? prefix < other.prefix : length < other.length;
    }
};

Entry entry_of(std::string_view key, uint32_t row = 0) {
    uint64_t bytes = 0;
    if (key.size() >= 8) {
        bytes = load<uint64_t>(key.data());
    } else {
        std::memcpy(&bytes, key.data(), key.size());
    }
    return {__builtin_bswap64(bytes), static_cast<uint32_t>(std::min<size_t>(key.size(), 9)), row};
}

// Stable. A radix sort from the highest bit in which the prefixes differ, down to runs that insertion finishes.
void sort_entries(std::span<Entry> entries, Entry* spare) {
    if (entries.size() <= 24) {
        for (size_t i = 1; i < entries.size(); ++i) {
            for (size_t j = i; j && entries[j] < entries[j - 1]; --j) std::swap(entries[j], entries[j - 1]);
        }
        return;
    }
    uint64_t differing = 0;
    for (const Entry& entry : entries) differing |= entry.prefix ^ entries[0].prefix;
    if (!differing) {
        if (!std::is_sorted(entries.begin(), entries.end())) std::stable_sort(entries.begin(), entries.end());
        return;
    }
    int bits = std::min<int>(10, std::bit_width(entries.size()) - 2);
    int shift = std::max<int>(0, static_cast<int>(std::bit_width(differing)) - bits);
    uint32_t buckets = 1u << bits, next[1025];
    std::fill_n(next, buckets + 1, 0);
    for (const Entry& entry : entries) ++next[(entry.prefix >> shift & (buckets - 1)) + 1];
    std::partial_sum(next, next + buckets, next);
    for (const Entry& entry : entries) spare[next[entry.prefix >> shift & (buckets - 1)]++] = entry;
    std::copy_n(spare, entries.size(), entries.data());
    for (uint32_t bucket = 0, start = 0; bucket < buckets; start = next[bucket++]) {
        if (next[bucket] - start > 1) sort_entries(entries.subspan(start, next[bucket] - start), spare);
    }
}

Memory sort_order(const SpreadColumn& keys) {
    if (keys.rows() > INT32_MAX) throw std::length_error("too many rows for one sort");
    Output<int32_t> order;
    {
        nb::gil_scoped_release unlocked;
        // Huge pages pay only for themselves where malloc would not reuse its own.
        const size_t bytes = 2 * keys.rows() * sizeof(Entry);
        std::optional<Pages> pages;
        Output<Entry> heap;
        Entry* all = bytes > (8 << 20) ? static_cast<Entry*>(pages.emplace(bytes).data()) : heap.room(2 * keys.rows());
        for (uint32_t row = 0; row < keys.rows(); ++row) all[row].row = row;
        // Runs of keys that agree up to a depth.
        std::vector<std::pair<std::span<Entry>, size_t>> tied{{{all, keys.rows()}, 0}};
        while (!tied.empty()) {
            auto [run, depth] = tied.back();
            tied.pop_back();
            for (Entry& entry : run) entry = entry_of(keys[entry.row].substr(depth), entry.row);
            sort_entries(run, all + keys.rows());
            for (size_t start = 0, end = 0; start < run.size(); start = end) {
                while (end < run.size() && !(run[start] < run[end])) ++end;
                if (end - start > 1 && run[start].length > 8) tied.emplace_back(run.subspan(start, end - start), depth + 8);
            }
        }
        int32_t* out = order.room(keys.rows());
        for (size_t i = 0; i < keys.rows(); ++i) out[i] = all[i].row;
        order.advance(keys.rows());
    }
    return order.release();
}

// The rows whose key differs from the one before, or only those whose key is less.
Memory find_steps(nb::handle parts, bool only_down) {
    Column keys(parts);
    Output<int32_t> rows;
    {
        nb::gil_scoped_release unlocked;
        for (size_t row = 1; row < keys.rows(); ++row) {
            if (only_down ? keys[row] < keys[row - 1] : keys[row] != keys[row - 1]) rows.push(row);
        }
    }
    return rows.release();
}

// A key's partition is the number of bounds up to it. Of the keys equal to a bound, its share stays below it.
Memory range_partitions(nb::handle key_parts, nb::handle bound_parts, nb::handle share_buffer, uint32_t rows_before) {
    Column keys(key_parts), bounds(bound_parts);
    Borrowed borrowed(share_buffer);
    auto shares = borrowed.as<double>();
    if (shares.size() != bounds.rows()) throw std::invalid_argument("each bound needs a share");
    Output<int32_t> chosen;
    {
        nb::gil_scoped_release unlocked;
        std::vector<uint64_t> prefixes;
        for (size_t i = 0; i < bounds.rows(); ++i) prefixes.push_back(entry_of(bounds[i]).prefix);
        for (uint32_t row = 0; row < keys.rows(); ++row) {
            uint64_t prefix = entry_of(keys[row]).prefix;
            // Multiples of the golden ratio cover the unit interval evenly.
            double lot = (rows_before + row) * 0x9e3779b9u * 0x1p-32;
            size_t low = 0;
            for (size_t count = prefixes.size(); count;) {
                size_t half = count / 2, middle = low + half;
                bool above = prefix > prefixes[middle];
                if (prefix == prefixes[middle]) [[unlikely]] {
                    int comparison = keys[row].compare(bounds[middle]);
                    above = comparison ? comparison > 0 : lot >= shares[middle];
                }
                low = above ? middle + 1 : low;
                count = above ? count - half - 1 : half;
            }
            chosen.push(low);
        }
    }
    return chosen.release();
}

// 64-bit numbers as big-endian bytes that sort as the numbers do. `kind` is i, u or f.
Memory ordered_numbers(nb::handle buffer, char kind) {
    Borrowed numbers(buffer);
    Output<uint64_t> ordered;
    for (uint64_t bits : numbers.as<uint64_t>()) {
        if (kind == 'f') bits = ordered_bits(std::bit_cast<double>(bits));
        ordered.push(__builtin_bswap64(kind == 'i' ? bits ^ sign_bit : bits));
    }
    return ordered.release();
}

}  // namespace

void bind_sort(nb::module_& module) {
    module.def("sort_order", sort_order);
    module.def("find_steps", find_steps);
    module.def("range_partitions", range_partitions);
    module.def("ordered_numbers", ordered_numbers);
}
