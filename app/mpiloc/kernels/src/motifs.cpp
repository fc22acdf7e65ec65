// Finds many motifs in one pass. A filter names the places where a motif may lie, and motif.hpp verifies those.
//
// The filter looks at a motif's anchor: the most telling stretch of it whose residues lie at fixed distances.
//
//   probes   A tile of text becomes a bit vector for each class of residues, and the AND of a few of those tests
//            hundreds of places at once. Bit b of byte i is place i of the tile's b-th stripe, so that looking some
//            places ahead is no shift, but only another address.
//   words    Where many anchors begin with five given residues, as peptides do, one hash lookup serves them all.
#include <map>
#include <numeric>

#include "column.hpp"
#include "hash.hpp"
#include "motif.hpp"
#include "simd.hpp"

namespace {

// Places in a tile, and how far beyond it the filter may look.
constexpr int64_t stripe = 1024, tile = 8 * stripe, margin = 64;
using Bits = std::array<uint8_t, stripe + margin>;

constexpr uint32_t bit_of(char residue) { return 1u << (residue & 31); }

// The filter sees only a byte's low five bits, in which these three look like letters.
uint32_t as_filtered(uint32_t residues) {
    return residues | (residues >> stop_code & 1) * bit_of('*') | (residues & 1) * (bit_of('-') | bit_of('.'));
}

// Words do not tell apart the residues that B and Z stand for.
constexpr auto word_codes = [] {
    std::array<uint8_t, 256> made = residue_codes;
    for (uint8_t& code : made) {
        if (code == ('N' & 31) || code == ('D' & 31)) code = 'B' & 31;
        if (code == ('Q' & 31) || code == ('E' & 31)) code = 'Z' & 31;
    }
    return made;
}();

// 0 if the class has no single code in a word.
uint8_t word_code_of(uint32_t residues) {
    if (!residues || residues & (1 | ~0u << stop_code)) return 0;
    const uint8_t code = word_codes['@' + std::countr_zero(residues)];
    for (; residues; residues &= residues - 1) {
        if (word_codes['@' + std::countr_zero(residues)] != code) return 0;
    }
    return code;
}

// A class for each of its places, and how many residues a match has before it.
struct Anchor {
    std::vector<uint32_t> classes;
    int64_t least_before = 0, most_before = 0;
    // The share of all places that it lets pass, if residues are equally common.
    double chance = 1;

    static double chance_of(uint32_t residues) { return std::min(1.0, std::popcount(residues) / 20.0); }

    static Anchor of(const Motif& motif) {
        Anchor best, current;
        int64_t least = 0, most = 0;
        for (const Element& element : motif.elements) {
            for (int64_t taken = 0; taken < element.shortest(); ++taken) {
                if (current.classes.size() == margin) current = {{}, least + taken, most + taken};
                current.classes.push_back(element.residues);
                current.chance *= chance_of(element.residues);
                if (current.chance < best.chance && (taken + 1 == element.shortest() || current.classes.size() == margin)) best = current;
            }
            least += element.shortest(), most += element.most;
            if (!element.is_rigid()) current = {{}, least, most};
        }
        return best;
    }
};

class Probes {
public:
    void add(uint32_t motif, const Anchor& anchor) {
        std::vector<uint32_t> offsets(anchor.classes.size());
        std::iota(offsets.begin(), offsets.end(), 0);
        std::ranges::stable_sort(offsets, {}, [&](uint32_t offset) { return std::popcount(anchor.classes[offset]); });
        Test test{motif, {}};
        // Below this chance, one more probe costs more than the verifications that it spares.
        for (double chance = 1; uint32_t offset : offsets) {
            if (chance < 2e-5 || Anchor::chance_of(anchor.classes[offset]) == 1 || test.probes.size() == 12) break;
            chance *= Anchor::chance_of(anchor.classes[offset]);
            test.probes.push_back(sizeof(Bits) * number_of(as_filtered(anchor.classes[offset])) + offset);
        }
        while (test.probes.empty() || test.probes.size() % 3) test.probes.push_back(0);
        tests_.push_back(std::move(test));
    }

    // Calls `pass(motif, place)`, for each motif in the order of the places. The text has a whole tile and its margin.
    void run(const char* text, auto pass) {
        if (tests_.empty()) return;
        classify(reinterpret_cast<const uint8_t*>(text));
        const uint8_t* const bits = reinterpret_cast<const uint8_t*>(vectors_.data());
        for (const Test& test : tests_) {
            alignas(32) uint8_t passed[stripe];
            uint8_t stripes = 0;
            for (size_t next = 0; next < test.probes.size(); next += 3) {
                const uint8_t *a = bits + test.probes[next], *b = bits + test.probes[next + 1], *c = bits + test.probes[next + 2];
                const uint8_t* before = next ? passed : a;
                stripes = 0;
#pragma GCC ivdep
                for (size_t at = 0; at < stripe; ++at) stripes |= passed[at] = before[at] & a[at] & b[at] & c[at];
                if (!stripes) break;
            }
            if (stripes) report(passed, stripes, [&](int64_t place) { pass(test.motif, place); });
        }
    }

private:
    struct Test {
        uint32_t motif;
        // Offsets into all the vectors. 0 is that of one whose bits are all set.
        std::vector<uint32_t> probes;
    };

    // A class of several letters is made of two smaller ones, which come before it.
    struct Class {
        uint32_t residues, one, other;
    };

    uint32_t number_of(uint32_t residues) {
        if (const auto known = numbers_.find(residues); known != numbers_.end()) return known->second;
        const uint32_t rest = residues & (residues - 1);
        classes_.push_back(rest ? Class{residues, number_of(residues ^ rest), number_of(rest)} : Class{residues, 0, 0});
        vectors_.emplace_back();
        return numbers_[residues] = classes_.size();
    }

    void classify(const uint8_t* text) {
        vectors_[0].fill(255);
        Bits planes[5];
        for (size_t at = 0; at < sizeof(Bits); at += 32) {
            using Lanes = uint64_t __attribute__((vector_size(32)));
            Lanes made[5] = {};
            for (int row = 0; row < 8; ++row) {
                Lanes bytes;
                std::memcpy(&bytes, text + row * stripe + at, sizeof bytes);
                for (int bit = 0; bit < 5; ++bit) made[bit] |= (bytes >> bit & 0x0101010101010101) << row;
            }
            for (int bit = 0; bit < 5; ++bit) std::memcpy(&planes[bit][at], made + bit, sizeof(Lanes));
        }
        for (size_t number = 0; const auto [residues, one, other] : classes_) {
            uint8_t* const made = vectors_[++number].data();
            if (one) {
                const uint8_t *a = vectors_[one].data(), *b = vectors_[other].data();
#pragma GCC ivdep
                for (size_t at = 0; at < sizeof(Bits); ++at) made[at] = a[at] | b[at];
                continue;
            }
            uint8_t flips[5];
            for (int bit = 0; bit < 5; ++bit) flips[bit] = (std::countr_zero(residues) >> bit & 1) - 1;
            for (size_t at = 0; at < sizeof(Bits); ++at) {
                uint8_t is_the_letter = 255;
                for (int bit = 0; bit < 5; ++bit) is_the_letter &= planes[bit][at] ^ flips[bit];
                made[at] = is_the_letter;
            }
        }
    }

    static void report(const uint8_t* passed, uint8_t stripes, auto pass) {
        uint16_t words[stripe / 8];
        size_t count = 0;
        for (size_t at = 0; at < stripe; at += 8) {
            words[count] = at;
            count += load<uint64_t>(passed + at) != 0;
        }
        for (; stripes; stripes &= stripes - 1) {
            const int row = std::countr_zero(stripes);
            for (size_t at : std::span(words, count)) {
                for (uint64_t bytes = load<uint64_t>(passed + at) >> row & 0x0101010101010101; bytes; bytes &= bytes - 1) {
                    pass(row * stripe + at + std::countr_zero(bytes) / 8);
                }
            }
        }
    }

    std::vector<Test> tests_;
    std::map<uint32_t, uint32_t> numbers_;
    std::vector<Class> classes_;
    std::vector<Bits> vectors_{1};
};

class Words {
public:
    // Fewer are quicker as probes.
    static constexpr size_t least_count = 200;

    // Up to eight codes, of which the first five are hashed. `mask` has those that are given.
    struct Word {
        uint64_t codes = 0, mask = 0;
        uint32_t motif;

        Word(uint32_t motif, const Anchor& anchor) : motif(motif) {
            for (size_t at = 0; at < std::min<size_t>(8, anchor.classes.size()); ++at) {
                if (const uint64_t code = word_code_of(anchor.classes[at])) codes |= code << 8 * at, mask |= uint64_t{255} << 8 * at;
            }
        }
        bool can_be_hashed() const { return !(~mask << 24); }
    };

    void index(std::vector<Word> words) {
        words_ = std::move(words);
        shift_ = 64 - std::clamp<int>(std::bit_width(32 * words_.size()), 14, 24);
        std::ranges::sort(words_, {}, [&](const Word& word) { return bucket(word.codes); });
        firsts_.assign((size_t{1} << (64 - shift_)) + 1, 0);
        for (const Word& word : words_) ++firsts_[bucket(word.codes) + 1];
        std::partial_sum(firsts_.begin(), firsts_.end(), firsts_.begin());
    }

    void run(const char* text, auto pass) const {
        if (words_.empty()) return;
        uint8_t codes[tile + 8];
        for (int64_t at = 0; at < tile + 8; ++at) codes[at] = word_codes[static_cast<uint8_t>(text[at])];
        uint16_t places[tile];
        size_t count = 0;
        for (int64_t at = 0; at < tile; ++at) {
            const uint32_t* first = firsts_.data() + bucket(load<uint64_t>(codes + at));
            places[count] = at;
            count += first[0] != first[1];
        }
        for (size_t at : std::span(places, count)) {
            const uint64_t here = load<uint64_t>(codes + at);
            for (size_t number = firsts_[bucket(here)], end = firsts_[bucket(here) + 1]; number < end; ++number) {
                if ((here & words_[number].mask) == words_[number].codes) pass(words_[number].motif, at);
            }
        }
    }

private:
    size_t bucket(uint64_t codes) const { return (codes << 24) * salt_b >> shift_; }

    std::vector<Word> words_;
    std::vector<uint32_t> firsts_;
    int shift_ = 0;
};

struct Hit {
    int32_t start, motif, end, row;
    auto operator<=>(const Hit&) const = default;
};

// It keeps a scan's state, so only one thread may use it at a time.
class MotifFinder {
public:
    // Each motif is its elements' buffer, `at_start`, `at_end` and `sees_stop`.
    MotifFinder(nb::list motifs, bool keeps_included) : keeps_included_(keeps_included) {
        std::vector<Words::Word> words;
        for (nb::handle parts : motifs) {
            Borrowed elements(parts[0]);
            const Motif motif(elements.as<Element>(), nb::cast<bool>(parts[1]), nb::cast<bool>(parts[2]), nb::cast<bool>(parts[3]));
            const Anchor anchor = Anchor::of(motif);
            if (const Words::Word word(searches_.size(), anchor); word.can_be_hashed()) words.push_back(word);
            searches_.push_back({motif, anchor.least_before, anchor.most_before});
        }
        if (words.size() < Words::least_count) words.clear();
        auto word = words.begin();
        for (uint32_t number = 0; number < searches_.size(); ++number) {
            if (word != words.end() && word->motif == number) {
                ++word;
            } else {
                probes_.add(number, Anchor::of(searches_[number].motif));
            }
        }
        words_.index(std::move(words));
    }

    // Gives the hits in their order. Their places, like the sequences' offsets, count from the text's start.
    Memory find(nb::handle text_buffer, nb::handle offset_buffer) {
        Borrowed text(text_buffer), offsets(offset_buffer);
        Output<Hit> hits;
        {
            nb::gil_scoped_release unlocked;
            text_ = {text.data(), text.size()}, offsets_ = offsets.as<int32_t>(), hits_ = &hits;
            for (Search& search : searches_) search.progress = {};
#if HAS_X86_PATHS
            simd_enabled ? filter_avx2() : filter();
#else
            filter();
#endif
            for (uint32_t number = 0; number < searches_.size(); ++number) verify(number);
            std::sort(hits.data(), hits.data() + hits.size());
        }
        return hits.release();
    }

private:
    struct Search {
        Motif motif;
        int64_t least_before, most_before;
        // The starts from `first` to `last`, in the sequence `row`, wait to be verified together.
        struct {
            int64_t first = 0, last = -1, row = 0, last_end = 0;
        } progress = {};
    };

    void filter() {
        char padded[tile + margin];
        const int64_t size = offsets_.back();
        for (int64_t base = offsets_.front(); base < size; base += tile) {
            const char* text = text_.data() + base;
            if (size - base < std::ssize(padded)) {
                std::memset(padded, 0, sizeof padded);
                text = static_cast<char*>(std::memcpy(padded, text, size - base));
            }
            const auto first_row = std::ranges::upper_bound(offsets_, base);
            const std::span<const int32_t> row_ends(first_row, std::ranges::lower_bound(offsets_, std::min(size, base + tile)));
            auto pass = [&](uint32_t motif, int64_t place) {
                if (base + place < size) propose(motif, base + place, row_ends);
            };
            probes_.run(text, pass);
            words_.run(text, pass);
        }
    }

#if HAS_X86_PATHS
    X86_PATH void filter_avx2() { filter(); }
#endif

    // Joins the starts that an anchor's place allows with those that wait, where verifying them apart would repeat work.
    [[gnu::noinline]] void propose(uint32_t number, int64_t place, std::span<const int32_t> row_ends) {
        auto& [motif, least_before, most_before, waiting] = searches_[number];
        const int64_t row = row_ends.data() - offsets_.data() - 1 + (std::ranges::upper_bound(row_ends, place) - row_ends.begin());
        const int64_t first = std::max({place - most_before, int64_t{offsets_[row]}, waiting.last + 1});
        const int64_t last = std::min<int64_t>(place - least_before, motif.at_start ? offsets_[row] : INT32_MAX);
        if (last < first) return;
        const int64_t slack = motif.longest - motif.shortest;
        if (row != waiting.row || first > waiting.last + 1 + slack || last - waiting.first > std::max(slack, tile)) verify(number);
        if (waiting.first > waiting.last) waiting.first = first;
        waiting.last = last, waiting.row = row;
    }

    void verify(uint32_t number) {
        const Motif& motif = searches_[number].motif;
        auto& waiting = searches_[number].progress;
        if (waiting.first > waiting.last) return;
        const int64_t base = offsets_[waiting.row];
        std::string_view sequence = text_.substr(base, offsets_[waiting.row + 1] - base);
        while (!motif.sees_stop && sequence.ends_with('*')) sequence.remove_suffix(1);
        verifier_.run(motif, sequence, waiting.first - base, waiting.last - base, [&](int64_t start, int64_t end) {
            if (!keeps_included_ && base + end <= waiting.last_end) return;
            waiting.last_end = base + end;
            hits_->push({int32_t(base + start), int32_t(number), int32_t(base + end), int32_t(waiting.row)});
        });
        waiting.first = waiting.last + 1;
    }

    const bool keeps_included_;
    std::vector<Search> searches_;
    Probes probes_;
    Words words_;
    Verifier verifier_;
    std::string_view text_;
    std::span<const int32_t> offsets_;
    Output<Hit>* hits_ = nullptr;
};

}  // namespace

void bind_motifs(nb::module_& module) {
    nb::class_<MotifFinder>(module, "MotifFinder").def(nb::init<nb::list, bool>()).def("find", &MotifFinder::find);
}
