// Cuts sequences into super-k-mers, and sorts those into bins.
#include <functional>
#include <numeric>
#include <vector>

#include "column.hpp"
#include "hash.hpp"
#include "simd.hpp"
#include "super_kmers.hpp"

namespace {

// Of a letter, or of each in a vector.
auto is_base(auto letters) {
    const auto upper = letters & ~0x20;
    return (upper == 'A') | (upper == 'C') | (upper == 'G') | (upper == 'T') | (upper == 'U');
}

// 0 to 3 for A, C, G, and T or U, in either case.
uint8_t code_of(uint8_t base) { return (base >> 1 ^ base >> 2) & 3; }

size_t leading_bases(std::string_view letters) {
    using Letters = int8_t __attribute__((vector_size(16)));
    size_t count = 0;
    for (; count + sizeof(Letters) <= letters.size(); count += sizeof(Letters)) {
        if (~std::bit_cast<__uint128_t>(is_base(load<Letters>(letters.data() + count)))) break;
    }
    while (count < letters.size() && is_base(letters[count])) ++count;
    return count;
}

// The loops run on past their last item, so that they are vectors all through.
size_t whole_vectors(size_t items) { return (items + 31) / 32 * 32; }

class Binner {
public:
    static constexpr size_t bins = 2048;

    Binner(size_t k, size_t bases) : k_(checked(k)), word_(std::min(k, 8 + k / 16)) {
        for (Output<char>& bin : bins_) bin.room(3 * bases / bins + 2 * most_bytes);
    }

    // Takes the k-mers of a sequence.
    void add(std::string_view letters) {
        while (letters.size() >= k_) {
            const size_t clean = leading_bases(letters.substr(0, tile));
            if (clean >= k_) {
                pack(letters.substr(0, clean));
                hash_words(clean - word_ + 1);
                emit(clean - k_ + 1, minimizers(clean - word_ + 1));
            }
            letters.remove_prefix(clean == tile ? tile - k_ + 1 : std::min(clean + 1, letters.size()));
        }
    }

    nb::tuple release() {
        Output<int64_t> numbers;
        ColumnBuilder column;
        column.data().room(std::transform_reduce(bins_.begin(), bins_.end(), size_t{0}, std::plus(), std::mem_fn(&Output<char>::size)));
        for (size_t bin = 0; bin < bins; ++bin) {
            if (!bins_[bin].size()) continue;
            numbers.push(bin);
            column.push({bins_[bin].data(), bins_[bin].size()});
        }
        return nb::make_tuple(numbers.release(), column.release());
    }

private:
    static constexpr size_t tile = 1024, margin = 128;

    void pack(std::string_view bases) {
        const size_t count = whole_vectors(bases.size());
        std::memcpy(codes_, bases.data(), bases.size());
        for (size_t at = 0; at < count; ++at) codes_[at] = code_of(codes_[at]);
        for (size_t at = 0; at < count; ++at) {
            const uint8_t* four = codes_ + at;
            first_lowest_[at] = four[0] | four[1] << 2 | four[2] << 4 | four[3] << 6;
            first_highest_[at] = four[0] << 6 | four[1] << 4 | four[2] << 2 | four[3];
        }
        for (size_t at = 0; at < whole_vectors(count / 4); ++at) packed_[at] = load<uint32_t>(first_lowest_ + 4 * at);
    }

    // A word has under twelve bases.
    void hash_words(size_t words) {
        const uint32_t mask = (1u << 2 * word_) - 1, excess = 24 - 2 * word_;
        for (size_t at = 0; at < whole_vectors(words); ++at) {
            const uint8_t *high = first_highest_ + at, *low = first_lowest_ + at;
            const uint32_t forward = (high[0] << 16 | high[4] << 8 | high[8]) >> excess;
            const uint32_t backward = ~(low[0] | low[4] << 8 | low[8] << 16) & mask;
            // In alphabetical order, runs of A would draw most k-mers into one bin.
            hashes_[at] = (std::min(forward, backward) + 0x7f4a7c15) * 0x9e3779b1;
        }
    }

    // Each pass doubles the span of which a place has the least hash.
    const uint32_t* minimizers(size_t words) {
        uint32_t *from = hashes_, *to = spare_;
        for (size_t span = 1, wanted = k_ - word_ + 1; span < wanted; std::swap(from, to)) {
            const size_t step = std::min(span, wanted - span);
            span += step, words -= step;
            for (size_t at = 0; at < whole_vectors(words); ++at) to[at] = std::min(from[at], from[at + step]);
        }
        return from;
    }

    void emit(size_t kmers, const uint32_t* minimizer) {
        for (size_t at = 0; at < whole_vectors(kmers); ++at) is_last_[at] = minimizer[at] != minimizer[at + 1];
        is_last_[kmers - 1] = true;
        std::memset(is_last_ + kmers, false, 64);
        for (size_t first = 0, start = 0; first < kmers; first += 64) {
            for (uint64_t lasts = bits_of(is_last_ + first); lasts; lasts &= lasts - 1) {
                const size_t end = first + std::countr_zero(lasts) + 1;
                append(minimizer[start], start, end);
                start = end;
            }
        }
    }

    void append(uint32_t minimizer, size_t start, size_t end) {
        static_assert(bins == 1 << (64 - 53));
        Output<char>& bin = bins_[fold(minimizer, salt_a) * salt_b >> 53];
        while (start < end) {
            const SuperKmerHeader header{.kmers = std::min(end - start, most_kmers), .skipped = start % 4};
            char* out = bin.room(1 + most_bytes);
            *out = header.encode();
            std::memcpy(out + 1, packed_ + start / 4, most_bytes);
            bin.advance(header.bytes(k_));
            start += header.kmers;
        }
    }

    const size_t k_, word_;
    std::vector<Output<char>> bins_{bins};
    uint32_t hashes_[tile + margin] = {}, spare_[tile + margin] = {};
    uint8_t codes_[tile + margin] = {}, is_last_[tile + margin] = {}, packed_[tile / 4 + margin] = {};
    // For each place, the four bases from there.
    uint8_t first_lowest_[tile + margin] = {}, first_highest_[tile + margin] = {};
};

// Takes the k-mers that begin within a range of a column's bytes, so that a chromosome can be taken in steps.
void add_range(Binner& binner, const Column& sequences, size_t k, size_t start, size_t end) {
    for (size_t row = 0, at = 0; row < sequences.rows() && at < end; at += sequences[row++].size()) {
        const std::string_view letters = sequences[row];
        if (at + letters.size() > start) binner.add(letters.substr(0, end - at + k - 1).substr(std::max(start, at) - at));
    }
}

#if HAS_X86_PATHS
X86_PATH void add_range_avx2(Binner& binner, const Column& sequences, size_t k, size_t start, size_t end) {
    add_range(binner, sequences, k, start, end);
}
#endif

nb::tuple bin_kmers(nb::handle parts, size_t k, size_t start, size_t end) {
    Column sequences(parts);
    Binner binner(k, std::min(end - start, sequences.data_size()));
    {
        nb::gil_scoped_release unlocked;
        auto add = add_range;
#if HAS_X86_PATHS
        if (simd_enabled) add = add_range_avx2;
#endif
        add(binner, sequences, k, start, end);
    }
    return binner.release();
}

}  // namespace

void bind_kmer_bins(nb::module_& module) { module.def("bin_kmers", bin_kmers); }
