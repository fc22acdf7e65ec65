// K-mers are counted in two steps, kmer_bins.cpp and kmer_counts.cpp, between which the shuffle runs.
//
// A k-mer's minimizer is the least hash of the short words within it, on either strand. Neighbours mostly share theirs,
// and then travel together as one super-k-mer, in about a byte a k-mer. The minimizer names their bin, so equal k-mers
// meet there, and one bin's table tends to fit the cache.
//
//   a super-k-mer   | 4 * k-mers + bases to skip | the bases, 2 bits each, the first one lowest |
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>

// With k up to 63, their bases fit 32 bytes.
constexpr size_t most_kmers = 60, most_bytes = 32;

// A super-k-mer's first byte.
struct SuperKmerHeader {
    size_t kmers, skipped;

    static SuperKmerHeader decode(uint8_t byte) { return {byte / size_t{4}, byte % size_t{4}}; }
    char encode() const { return static_cast<char>(4 * kmers + skipped); }
    size_t bases(size_t k) const { return kmers + k - 1; }
    // The header's own byte is among them.
    size_t bytes(size_t k) const { return 1 + (skipped + bases(k) + 3) / 4; }
};

inline size_t checked(size_t k) {
    if (k < 1 || k > 63) throw std::invalid_argument("k must lie between 1 and 63");
    return k;
}
