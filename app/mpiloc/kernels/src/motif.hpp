// One motif, and its exact matches within a range of starts.
#pragma once

#include <array>
#include <vector>

#include "bytes.hpp"

// A letter's code is its low five bits. motifs.py uses the same.
constexpr uint8_t stop_code = 27;
constexpr auto residue_codes = [] {
    std::array<uint8_t, 256> made{};
    for (uint8_t code = 1; code <= 26; ++code) made['@' + code] = made['`' + code] = code;
    made['*'] = stop_code;
    return made;
}();

// So many residues of a class, which has a bit for each code; or else, where it says so, the sequence's start or end.
struct Element {
    static constexpr uint32_t any = UINT32_MAX;
    uint32_t residues, least, most, or_start, or_end;

    bool takes(char residue) const { return residues >> residue_codes[static_cast<uint8_t>(residue)] & 1; }
    int64_t shortest() const { return or_start || or_end ? 0 : least; }
    bool is_rigid() const { return shortest() == most; }
};

struct Motif {
    std::vector<Element> elements;
    bool at_start, at_end, sees_stop;
    int64_t shortest = 0, longest = 0;

    Motif(std::span<const Element> given, bool at_start, bool at_end, bool sees_stop)
        : elements(given.begin(), given.end()), at_start(at_start), at_end(at_end), sees_stop(sees_stop) {
        for (const Element& element : elements) shortest += element.shortest(), longest += element.most;
    }
};

// Works from the last element to the first, and knows after each where the rest of the motif would end from each place.
// That is the end that backtracking finds, with every repeat taken as far as it can go, but in one step for each element
// and place.
class Verifier {
public:
    // Calls `found(start, end)` for the matches that start from `first` to `last`, in that order.
    void run(const Motif& motif, std::string_view sequence, int64_t first, int64_t last, auto found) {
        const int64_t size = sequence.size();
        int64_t low = first + motif.shortest, reach = last + motif.longest, high = std::min(reach, size);
        if (low > size || (motif.at_end && high < size)) return;
        int32_t* ends = room(ends_, high - low + 1);
        for (int64_t at = low; at <= high; ++at) ends[at - low] = !motif.at_end || at == size ? at : none;

        for (auto element = motif.elements.rbegin(); element != motif.elements.rend(); ++element) {
            const int32_t* const rest = ends;
            const int64_t rest_low = low, rest_high = high;
            low -= element->shortest(), reach -= element->most, high = std::min(reach, size);
            std::swap(ends_, spare_);
            ends = room(ends_, high - low + 1);
            // Where the run of this element's residues stops, and the farthest place in it from which the rest matches.
            int64_t stop = element->residues == Element::any ? rest_high : high, next = rest_high;
            while (stop < rest_high && element->takes(sequence[stop])) ++stop;
            bool has_match = false;
            for (int64_t at = high; at >= low; --at) {
                if (at < stop && !element->takes(sequence[at])) stop = at;
                next = std::min({next, stop, at + element->most});
                while (next >= rest_low && rest[next - rest_low] == none) --next;
                int32_t end = next >= at + element->least ? rest[next - rest_low] : none;
                if (end == none && ((element->or_start && !at) || (element->or_end && at == size))) end = rest[at - rest_low];
                ends[at - low] = end;
                has_match |= end != none;
            }
            if (!has_match) return;
        }
        for (int64_t at = low; at <= high; ++at) {
            if (ends[at - low] > at) found(at, ends[at - low]);
        }
    }

private:
    static constexpr int32_t none = -1;

    static int32_t* room(std::vector<int32_t>& places, size_t count) {
        if (places.size() < count) places.resize(count);
        return places.data();
    }

    std::vector<int32_t> ends_, spare_;
};
