// The hash table of a join: which rows of one side have a key. A null key is in no chain, and finds none.
//
//   KeyIndex --> the first row with the key --next_--> the second --next_--> ... none
//
// Keys are as rows.cpp encodes them. Where they are single numbers that lie close together, as the ids of a table's rows
// do, an array that is indexed by the number takes the place of the KeyIndex.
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
        if (!index_by_number()) index_by_hash();
    }

    static size_t bytes_for(size_t rows) { return std::max(KeyIndex::bytes_for(rows), spread * rows * sizeof(uint32_t)) + rows * sizeof(uint32_t); }

    // For each key its first row here, or -1.
    Memory first_matches(nb::handle key_parts) const {
        NullableColumn keys(key_parts);
        if (keys.rows() && !by_number_.empty() && keys.width() != keys_.width()) throw std::invalid_argument("the keys' widths differ");
        Output<uint32_t> matches;
        {
            nb::gil_scoped_release unlocked;
            uint32_t* const out = matches.room(keys.rows());
            matches.advance(keys.rows());
            uint32_t tags[stretch];
            for (size_t row = 0; row < keys.rows() && !by_number_.empty(); ++row) {
                const uint64_t place = number_in(keys[row]) - least_;
                out[row] = keys.is_valid(row) && place < by_number_.size() ? by_number_[place] - 1 : none;
            }
            for (size_t first = 0; first < keys.rows() && by_number_.empty(); first += stretch) {
                const size_t count = std::min(stretch, keys.rows() - first);
                for (size_t i = 0; i < count; ++i) index_.prefetch_home(tags[i] = KeyIndex::tag_of(keys[first + i]));
                for (size_t i = 0; i < count; ++i) {
                    if ((out[first + i] = index_.guess(tags[i])) < keys_.rows()) prefetch(keys_[out[first + i]].data());
                }
                for (size_t i = 0, row = first; i < count; ++i, ++row) {
                    auto is_the_key = [&](uint32_t own) { return has_key(own, keys[row]); };
                    // A guess may be any row, and of a repeated key only the first will do.
                    if (has_repeated_keys() || out[row] >= keys_.rows() || !is_the_key(out[row])) out[row] = index_.find(tags[i], is_the_key);
                    if (!keys.is_valid(row)) out[row] = none;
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
    // How many numbers there may be for each row.
    static constexpr size_t spread = 4;

    static uint64_t number_in(std::string_view key) {
        return key.size() == 9 ? __builtin_bswap64(load<uint64_t>(key.data() + 1)) : __builtin_bswap32(load<uint32_t>(key.data() + 1));
    }

    // Both go backward, so that the chains rise.
    bool index_by_number() {
        if (keys_.width() != 9 && keys_.width() != 5) return false;
        uint64_t greatest = 0;
        for (size_t row = 0; row < keys_.rows(); ++row) {
            if (!keys_.is_valid(row)) continue;
            least_ = std::min(least_, number_in(keys_[row]));
            greatest = std::max(greatest, number_in(keys_[row]));
        }
        if (least_ > greatest || greatest - least_ >= spread * keys_.rows()) return false;
        pages_ = Pages((greatest - least_ + 1) * sizeof(uint32_t));
        by_number_ = {static_cast<uint32_t*>(pages_.data()), greatest - least_ + 1};
        for (size_t row = keys_.rows(); row--;) {
            if (keys_.is_valid(row)) link(row, std::exchange(by_number_[number_in(keys_[row]) - least_], row + 1) - 1);
        }
        return true;
    }

    void index_by_hash() {
        index_.reserve(keys_.rows());
        uint32_t tags[stretch];
        for (size_t end = keys_.rows(), first; end; end = first) {
            first = end - std::min(end, stretch);
            for (size_t row = first; row < end; ++row) index_.prefetch_home(tags[row - first] = KeyIndex::tag_of(keys_[row]));
            for (size_t row = end; row-- > first;) {
                auto is_the_key = [&](uint32_t other) { return has_key(other, keys_[row]); };
                if (keys_.is_valid(row)) link(row, index_.assign(tags[row - first], row, is_the_key));
            }
        }
    }

    void link(size_t row, uint32_t later) {
        if (later == none) return;
        if (next_.empty()) next_.resize(keys_.rows(), none);
        next_[row] = later;
    }

    bool has_key(uint32_t row, std::string_view key) const {
        const std::string_view own = keys_[row];
        return own.size() == key.size() && same_bytes(own.data(), key.data(), key.size());
    }

    NullableColumn keys_;
    KeyIndex index_;
    Pages pages_{1};
    // For each number from `least_` on, its first row + 1.
    std::span<uint32_t> by_number_;
    uint64_t least_ = UINT64_MAX;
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
