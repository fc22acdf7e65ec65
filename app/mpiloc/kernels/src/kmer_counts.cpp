// Counts the k-mers in the super-k-mers of a bin.
#include <array>
#include <vector>

#include "bytes.hpp"
#include "hash.hpp"
#include "simd.hpp"
#include "super_kmers.hpp"

namespace {

// Reads that cover the same place repeat its super-k-mers. Finding those first spares the table most of its work.
class Repeats {
public:
    struct SuperKmer {
        uint32_t offset, count;
    };

    // Takes super-k-mers from the start of `data`, with up to `most` k-mers in all, and gives their bytes.
    size_t gather(std::string_view data, size_t k, size_t most) {
        distinct_ = 0;
        size_t at = 0, kmers = 0;
        auto has_more = [&] { return at < data.size() && kmers + most_kmers <= most; };
        while (has_more() && distinct_ + stretch <= capacity) {
            Candidate candidates[stretch];
            size_t count = 0;
            for (; count < stretch && has_more(); ++count) {
                const auto header = SuperKmerHeader::decode(data[at]);
                const size_t size = header.bytes(k);
                const bool is_valid = header.kmers && header.kmers <= most_kmers && size <= data.size() - at;
                if (!is_valid) throw std::invalid_argument("these are no super-k-mers");
                // A long one gets a key that no other has.
                const bool fits = size <= sizeof(Key) && data.size() - at >= sizeof(Key);
                const Key key = fits ? key_of(data.data() + at, header.skipped, header.bases(k)) : Key{at} << 8;
                candidates[count] = {key, static_cast<uint32_t>(at), slot_of(key)};
                __builtin_prefetch(&slots_[candidates[count].slot]);
                kmers += header.kmers;
                at += size;
            }
            merge({candidates, count});
        }
        return at;
    }

    std::span<const SuperKmer> found() const { return {found_.data(), distinct_}; }

private:
    using Key = __uint128_t;
    struct Candidate {
        Key key;
        uint32_t offset, slot;
    };
    static constexpr size_t capacity = 8192, stretch = 128;

    static uint32_t slot_of(Key key) {
        return fold(static_cast<uint64_t>(key) ^ salt_a, static_cast<uint64_t>(key >> 64) ^ salt_b) % (4 * capacity);
    }

    // A slot remembers only the latest of its keys, so no branch depends on the data.
    void merge(std::span<const Candidate> candidates) {
        uint32_t new_ones[stretch];
        size_t new_count = 0;
        for (size_t i = 0; i < candidates.size(); ++i) {
            const size_t row = slots_[candidates[i].slot];
            const bool is_repeat = (row < distinct_) & (keys_[row] == candidates[i].key);
            found_[row].count += is_repeat;
            new_ones[new_count] = i;
            new_count += !is_repeat;
        }
        for (size_t i : std::span(new_ones, new_count)) {
            slots_[candidates[i].slot] = distinct_;
            keys_[distinct_] = candidates[i].key;
            found_[distinct_++] = {candidates[i].offset, 1};
        }
    }

    // The bases, above a byte with their number.
    static Key key_of(const char* super_kmer, size_t skipped, size_t bases) {
        // A table, since the compiler would branch on so long a shift.
        static constexpr auto masks = [] {
            std::array<Key, 4 * (sizeof(Key) - 1) + 1> made{};
            for (size_t count = 1; count < made.size(); ++count) made[count] = ~Key{0} >> (128 - 2 * count) << 8;
            return made;
        }();
        return (load<Key>(super_kmer) >> 2 * (skipped % 4) & masks[bases]) | bases;
    }

    std::array<uint16_t, 4 * capacity> slots_{};
    std::array<Key, capacity> keys_{};
    std::array<SuperKmer, capacity> found_{};
    size_t distinct_ = 0;
};

uint64_t reversed_bases(uint64_t bases) {
    bases = __builtin_bswap64(bases);
    bases = (bases >> 4 & 0x0f0f0f0f0f0f0f0f) | (bases & 0x0f0f0f0f0f0f0f0f) << 4;
    return (bases >> 2 & 0x3333333333333333) | (bases & 0x3333333333333333) << 2;
}

__uint128_t reversed_bases(__uint128_t bases) {
    return __uint128_t{reversed_bases(static_cast<uint64_t>(bases))} << 64 | reversed_bases(static_cast<uint64_t>(bases >> 64));
}

// Counts the k-mers of one bin at a time. In a `Kmer` the first base is the highest, so that they compare as text does.
template <typename Kmer>
class KmerTable {
public:
    KmerTable(size_t k, bool is_canonical, size_t most_table_bytes)
        : k_(checked(k)), is_canonical_(is_canonical), most_slots_(slots_within(most_table_bytes)) {}

    // Both give the bytes that they took, which are fewer than all if the table is full.
    size_t add_super_kmers(nb::handle buffer) {
        Borrowed data(buffer);
        nb::gil_scoped_release unlocked;
#if HAS_X86_PATHS
        if (simd_enabled) return count_super_kmers_avx2({data.data(), data.size()});
#endif
        return count_super_kmers({data.data(), data.size()});
    }

    size_t add_entries(nb::handle buffer) {
        Borrowed data(buffer);
        nb::gil_scoped_release unlocked;
        size_t at = 0;
        while (const size_t count = std::min({stretch, free_rows(), (data.size() - at) / sizeof(Entry)})) {
            add({reinterpret_cast<const Entry*>(data.data() + at), count});
            at += count * sizeof(Entry);
        }
        return at;
    }

    // Gives the entries, and starts anew at the size that they needed.
    Memory drain() {
        Output<Entry> entries;
        Entry* out = entries.room(rows_ + 1);
        for (const Entry& slot : slots_) {
            *out = slot;
            out += slot.count != 0;
        }
        entries.advance(rows_);
        if (slots_.size() > std::max(least_slots, 16 * rows_)) {
            slots_ = std::vector<Entry>(least_slots);
        } else {
            std::ranges::fill(slots_, Entry{});
        }
        rows_ = 0;
        return entries.release();
    }

    // Gives the letters of each entry's k-mer.
    Memory spell(nb::handle buffer) const {
        static constexpr auto four_letters = [] {
            std::array<std::array<char, 4>, 256> made;
            for (size_t bases = 0; bases < 256; ++bases) {
                for (size_t at = 0; at < 4; ++at) made[bases][at] = "ACGT"[bases >> (6 - 2 * at) & 3];
            }
            return made;
        }();
        Borrowed data(buffer);
        Output<char> letters;
        for (size_t at = 0; at + sizeof(Entry) <= data.size(); at += sizeof(Entry)) {
            Kmer rest = load<Entry>(data.data() + at).kmer << (bits - 2 * k_);
            char* out = letters.room(k_ + 3);
            for (size_t done = 0; done < k_; done += 4, rest <<= 8) std::memcpy(out + done, &four_letters[rest >> (bits - 8)], 4);
            letters.advance(k_);
        }
        return letters.release();
    }

private:
    struct __attribute__((packed)) Entry {
        Kmer kmer;
        uint64_t count;
    };

    static constexpr size_t bits = 8 * sizeof(Kmer), stretch = 256, least_slots = 2048;

    static size_t slots_within(size_t bytes) {
        const size_t slots = std::clamp<size_t>(bytes / sizeof(Entry), least_slots, UINT32_MAX);
        return std::bit_floor(slots);
    }

    size_t count_super_kmers(std::string_view data) {
        size_t at = 0;
        while (const size_t taken = repeats_.gather(data.substr(at, UINT32_MAX), k_, free_rows())) {
            Entry entries[stretch + most_kmers];
            size_t count = 0;
            for (const auto [offset, repeats] : repeats_.found()) {
                count += unpack(data.substr(at + offset), repeats, entries + count);
                if (count >= stretch) add({entries, std::exchange(count, 0)});
            }
            add({entries, count});
            at += taken;
        }
        return at;
    }

#if HAS_X86_PATHS
    X86_PATH size_t count_super_kmers_avx2(std::string_view data) { return count_super_kmers(data); }
#endif

    // Writes an entry for each k-mer of the first super-k-mer, and gives their number.
    size_t unpack(std::string_view data, uint64_t repeats, Entry* entries) const {
        const auto header = SuperKmerHeader::decode(data[0]);
        char padded[2 * most_bytes];
        const char* bases = data.data() + 1;
        if (data.size() <= sizeof padded) {
            std::memset(padded, 0, sizeof padded);
            bases = static_cast<char*>(std::memcpy(padded, bases, header.bytes(k_) - 1));
        }
        const Kmer mask = ~Kmer{0} >> (bits - 2 * k_);
        const Kmer first = bases_from<Kmer>(bases, header.skipped);
        // Without its order reversed, the first k-mer's complement is already the other strand.
        Kmer backward = ~first & mask;
        Kmer forward = reversed_bases(first) >> (bits - 2 * k_);
        const Kmer never = is_canonical_ ? 0 : ~Kmer{0};
        const size_t top = 2 * k_ - 2;
        for (size_t done = 0; done < header.kmers;) {
            uint64_t next = bases_from<uint64_t>(bases, header.skipped + k_ + done);
            for (size_t end = std::min(header.kmers, done + 32); done < end; ++done, next >>= 2) {
                entries[done] = {std::min(forward, backward | never), repeats};
                forward = (forward << 2 | (next & 3)) & mask;
                backward = backward >> 2 | static_cast<Kmer>(~next & 3) << top;
            }
        }
        return header.kmers;
    }

    template <typename Word>
    static Word bases_from(const char* bases, size_t first) {
        const size_t shift = 2 * (first % 4);
        const Word last = static_cast<uint8_t>(bases[first / 4 + sizeof(Word)]);
        return load<Word>(bases + first / 4) >> shift | last << (8 * sizeof(Word) - 8) << (8 - shift);
    }

    static size_t home(Kmer kmer, size_t slots) {
        uint64_t mixed = static_cast<uint64_t>(kmer);
        if constexpr (bits > 64) mixed += fold(static_cast<uint64_t>(kmer >> 64), salt_a);
        return fold(mixed ^ salt_c, salt_b) & (slots - 1);
    }

    // The table stays at most half full.
    size_t free_rows() const { return most_slots_ / 2 - rows_; }

    void add(std::span<const Entry> entries) {
        while (2 * (rows_ + entries.size()) > slots_.size() && slots_.size() < most_slots_) grow();
        Entry* const slots = slots_.data();
        const size_t size = slots_.size();
        uint32_t places[stretch + most_kmers], misses[stretch + most_kmers];
        size_t miss_count = 0, new_rows = 0;
        for (size_t i = 0; i < entries.size(); ++i) __builtin_prefetch(slots + (places[i] = home(entries[i].kmer, size)));
        // Most k-mers find their home free or their own, and this pass has no branch that could be mispredicted.
        for (size_t i = 0; i < entries.size(); ++i) {
            Entry& slot = slots[places[i]];
            const bool is_free = !slot.count;
            const bool is_hit = is_free | (slot.kmer == entries[i].kmer);
            slot.kmer |= entries[i].kmer & -Kmer{is_free};
            slot.count += entries[i].count & -uint64_t{is_hit};
            new_rows += is_free;
            misses[miss_count] = i;
            miss_count += !is_hit;
        }
        for (size_t i : std::span(misses, miss_count)) {
            const Entry entry = entries[i];
            size_t at = (places[i] + 1) & (size - 1);
            while (slots[at].count && slots[at].kmer != entry.kmer) at = (at + 1) & (size - 1);
            new_rows += !slots[at].count;
            slots[at] = {entry.kmer, slots[at].count + entry.count};
        }
        rows_ += new_rows;
    }

    void grow() {
        const std::vector<Entry> old = std::exchange(slots_, std::vector<Entry>(2 * slots_.size()));
        for (const Entry& entry : old) {
            if (!entry.count) continue;
            size_t at = home(entry.kmer, slots_.size());
            while (slots_[at].count) at = (at + 1) & (slots_.size() - 1);
            slots_[at] = entry;
        }
    }

    const size_t k_;
    const bool is_canonical_;
    const size_t most_slots_;
    std::vector<Entry> slots_{least_slots};
    size_t rows_ = 0;
    Repeats repeats_;
};

template <typename Kmer>
void bind_table(nb::module_& module, const char* name) {
    using Table = KmerTable<Kmer>;
    nb::class_<Table>(module, name)
        .def(nb::init<size_t, bool, size_t>())
        .def("add_super_kmers", &Table::add_super_kmers)
        .def("add_entries", &Table::add_entries)
        .def("drain", &Table::drain)
        .def("spell", &Table::spell);
}

}  // namespace

void bind_kmer_counts(nb::module_& module) {
    bind_table<uint64_t>(module, "ShortKmerTable");
    bind_table<__uint128_t>(module, "LongKmerTable");
}
