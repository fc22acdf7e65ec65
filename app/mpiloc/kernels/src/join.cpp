// The hash table of a join: which rows of one side have a key. A null key is in no chain, and finds none.
//
//   KeyIndex --> the first row with the key --next_--> the second --next_--> ... none
#include <vector>

#include "column.hpp"
#include "key_index.hpp"

namespace {

constexpr uint32_t none = KeyIndex::none;
constexpr size_t stretch = KeyIndex::stretch;

class JoinTable {
public:
    explicit JoinTable(nb::handle key_parts) : keys_(key_parts) {
        nb::gil_scoped_release unlocked;
        index_.reserve(keys_.rows());
        uint32_t tags[stretch];
        // Backward, so that the chains rise.
        for (size_t end = keys_.rows(), first; end; end = first) {
            first = end - std::min(end, stretch);
            for (size_t row = first; row < end; ++row) index_.prefetch(tags[row - first] = KeyIndex::tag_of(keys_[row]));
            for (size_t row = end; row-- > first;) {
                if (!keys_.is_valid(row)) continue;
                const uint32_t later = index_.assign(tags[row - first], row, [&](uint32_t other) { return has_key(other, keys_[row]); });
                if (later == none) continue;
                if (next_.empty()) next_.resize(keys_.rows(), none);
                next_[row] = later;
            }
        }
    }

    static size_t bytes_for(size_t rows) { return KeyIndex::bytes_for(rows) + rows * sizeof(uint32_t); }

    // For each key its first row here, or -1.
    Memory first_matches(nb::handle key_parts) const {
        NullableColumn keys(key_parts);
        Output<uint32_t> matches;
        {
            nb::gil_scoped_release unlocked;
            uint32_t* const out = matches.room(keys.rows());
            matches.advance(keys.rows());
            uint32_t tags[stretch];
            for (size_t first = 0; first < keys.rows(); first += stretch) {
                const size_t count = std::min(stretch, keys.rows() - first);
                for (size_t i = 0; i < count; ++i) index_.prefetch(tags[i] = KeyIndex::tag_of(keys[first + i]));
                for (size_t i = 0; i < count; ++i) {
                    if ((out[first + i] = index_.guess(tags[i])) != none) __builtin_prefetch(keys_[out[first + i]].data());
                }
                for (size_t i = 0, row = first; i < count; ++i, ++row) {
                    auto is_the_key = [&](uint32_t own) { return has_key(own, keys[row]); };
                    if (!keys.is_valid(row)) out[row] = none;
                    if (out[row] != none && !is_the_key(out[row])) out[row] = index_.find(tags[i], is_the_key);
                }
            }
        }
        return matches.release();
    }

    // Gives up to `limit` pairs, as the other side's rows and this one's, from the other's `row` on. With `is_outer`, a
    // row without a match is paired with the row after this side's last. `matches` keeps the place within a chain, and
    // the third item is the row to go on at.
    nb::tuple pairs(nb::handle match_buffer, size_t row, size_t limit, bool is_outer) const {
        Borrowed borrowed(match_buffer, PyBUF_WRITABLE);
        const std::span matches(reinterpret_cast<uint32_t*>(borrowed.data()), borrowed.size() / sizeof(uint32_t));
        Output<uint32_t> theirs, own;
        {
            nb::gil_scoped_release unlocked;
            theirs.room(std::min(limit, matches.size()));
            own.room(std::min(limit, matches.size()));
            while (row < matches.size() && own.size() < limit) {
                uint32_t& match = matches[row];
                if (match != none || is_outer) {
                    theirs.push(row);
                    own.push(match == none ? keys_.rows() : match);
                }
                match = match < next_.size() ? next_[match] : none;
                row += match == none;
            }
        }
        return nb::make_tuple(theirs.release(), own.release(), row);
    }

    bool has_repeated_keys() const { return !next_.empty(); }

private:
    bool has_key(uint32_t row, std::string_view key) const {
        const std::string_view own = keys_[row];
        return own.size() == key.size() && same_bytes(own.data(), key.data(), key.size());
    }

    NullableColumn keys_;
    KeyIndex index_;
    // Empty while no key is repeated.
    std::vector<uint32_t> next_;
};

}  // namespace

void bind_join(nb::module_& module) {
    nb::class_<JoinTable>(module, "JoinTable")
        .def(nb::init<nb::handle>())
        .def_static("bytes_for", &JoinTable::bytes_for)
        .def("first_matches", &JoinTable::first_matches)
        .def("pairs", &JoinTable::pairs)
        .def("has_repeated_keys", &JoinTable::has_repeated_keys);
}
