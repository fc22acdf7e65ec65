// Disjoint ranges of a file, each with a number. Neighbours with the same number are merged.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

constexpr int64_t kNoEnd = INT64_MAX;

struct Interval {
    int64_t start, end, value;
};

class Intervals {
public:
    // Those that overlap the range, in order and cut to it.
    std::vector<Interval> within(int64_t start, int64_t end) const {
        std::vector<Interval> found;
        for (auto at = by_end_.upper_bound(start); start < end && at != by_end_.end() && at->second.start < end; ++at) {
            found.push_back({std::max(start, at->second.start), std::min(end, at->first), at->second.value});
        }
        return found;
    }

    // The last one that ends at the offset or before it.
    std::optional<Interval> last_up_to(int64_t offset) const {
        auto after = by_end_.upper_bound(offset);
        return after == by_end_.begin() ? std::nullopt : std::optional(std::prev(after)->second);
    }

    void erase(int64_t start, int64_t end) {
        for (auto at = by_end_.upper_bound(start); start < end && at != by_end_.end() && at->second.start < end;) {
            Interval old = at->second;
            if (old.start < start) by_end_[start] = {old.start, start, old.value};
            if (old.end > end) {
                at->second.start = end;
                return;
            }
            at = by_end_.erase(at);
        }
    }

    void assign(Interval added) {
        if (added.start >= added.end) return;
        erase(added.start, added.end);
        if (auto left = by_end_.find(added.start); left != by_end_.end() && left->second.value == added.value) {
            added.start = left->second.start;
            by_end_.erase(left);
        }
        auto right = by_end_.upper_bound(added.end);
        if (right != by_end_.end() && right->second.start == added.end && right->second.value == added.value) {
            right->second.start = added.start;
        } else {
            by_end_[added.end] = added;
        }
    }

    // Gives the number only to what has none yet.
    void fill(Interval added) {
        for (const Interval& taken : within(added.start, added.end)) {
            assign({added.start, taken.start, added.value});
            added.start = taken.end;
        }
        assign(added);
    }

private:
    std::map<int64_t, Interval> by_end_;
};
