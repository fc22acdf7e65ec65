// A hash table that keeps any number of running aggregates for each key.
//
//   KeyIndex --> records, in the order in which their keys came:   | key | state | state | ... |
//
// - A key of a fixed width is its bytes. Any other is its length, and then its bytes or, if it is long, their address.
// - A new record is all zeros, and a state of zeros has seen no value. So a sum is stored xor a number that it never is.
// - A null changes no state.
#include <deque>
#include <string>
#include <vector>

#include "arena.hpp"
#include "column.hpp"
#include "key_index.hpp"

namespace {

enum class Operation { count, whole_sum, real_sum, least };
// What a whole sum takes.
enum class Number { int64, uint64, int128 };

constexpr __int128 no_whole_sum = static_cast<__int128>(static_cast<__uint128_t>(1) << 127);
// A signalling NaN, which no addition gives.
constexpr uint64_t no_real_sum = 0x7ff0'0000'0000'0001;

// Those are a width that varies, and one or two numbers of 4 or 8 bytes, as rows.cpp encodes them.
void with_common_key_width(size_t width, auto body) { with_width<0, 5, 9, 10, 14, 18>(width, body); }

// `least` takes values that rows.cpp has encoded, whose first byte is never 0. Without a width it keeps them aside.
struct State {
    Operation operation;
    size_t width;
    size_t offset;

    bool is_aside() const { return !width; }
};

struct Input {
    NullableColumn column;
    Number number;

    explicit Input(nb::handle parts) : column(parts[0]), number(static_cast<Number>(nb::cast<int>(parts[1]))) {}
};

struct Exported {
    Output<uint8_t> has_value;
    ColumnBuilder values;
};

class GroupTable {
public:
    // Each state is its operation and its width. A key's width is 0 if it varies.
    GroupTable(size_t key_width, nb::list states) : key_width_(key_width) {
        record_bytes_ = key_width ? key_width : length_bytes + inline_bytes;
        for (nb::handle state : states) {
            states_.push_back({static_cast<Operation>(nb::cast<int>(state[0])), nb::cast<size_t>(state[1]), record_bytes_});
            record_bytes_ += states_.back().is_aside() ? sizeof(uint32_t) : states_.back().width;
        }
    }

    size_t rows() const { return rows_; }

    // The most memory held at any moment while `more` new keys go in, long keys and values aside.
    size_t peak_bytes(size_t more) const {
        const size_t index = KeyIndex::bytes_for(rows_ + more);
        return (index > index_.bytes() ? index + index / 2 : index_.bytes()) + (rows_ + more) * record_bytes_ + long_keys_.bytes() + aside_bytes_;
    }

    void add(nb::handle key_parts, nb::list input_parts) {
        Column keys(key_parts);
        std::deque<Input> inputs;
        for (nb::handle parts : input_parts) {
            if (inputs.emplace_back(parts).column.rows() != keys.rows()) throw std::invalid_argument("the columns' lengths differ");
        }
        if (inputs.size() != states_.size()) throw std::invalid_argument("each state needs a column");
        if (key_width_ && keys.rows() && keys.width() != key_width_) throw std::invalid_argument("a key has another width than the table's");
        nb::gil_scoped_release unlocked;
        char* records[KeyIndex::stretch];
        for (size_t first = 0; first < keys.rows(); first += KeyIndex::stretch) {
            const std::span<char*> found(records, std::min(KeyIndex::stretch, keys.rows() - first));
            reserve(rows_ + found.size());
            with_common_key_width(key_width_, [&](auto width) { find_records(keys, width, first, found); });
            for (size_t i = 0; i < states_.size(); ++i) update(states_[i], inputs[i], first, found);
        }
    }

    // The records from `cursor` on, about `limit` bytes of them: their keys, and for each state a flag for each row
    // that has a value, and the values. Unless they are kept, the records are spent, so that the rows can take their memory.
    nb::tuple export_rows(size_t cursor, size_t limit, bool keep_records) {
        ColumnBuilder keys;
        std::deque<Exported> columns(states_.size());
        {
            nb::gil_scoped_release unlocked;
            const size_t most = std::min(rows_ - cursor, limit / record_bytes_ + 1);
            keys.data().room(most * key_width_);
            for (size_t i = 0; i < states_.size(); ++i) columns[i].values.data().room(most * states_[i].width);
            size_t end = cursor;
            // A stretch at a time, so that its records are in cache for all their states.
            for (size_t size = 0, first = cursor; end < rows_ && size < limit; first = end) {
                with_common_key_width(key_width_, [&](auto width) {
                    for (const size_t stop = std::min(rows_, first + KeyIndex::stretch); end < stop && size < limit; ++end) {
                        const std::string_view key = key_in(record(end), width);
                        keys.push(key);
                        size += record_bytes_ + (width ? 0 : key.size());
                        for (const State& state : states_) size += state.is_aside() ? aside(record(end) + state.offset).size() : 0;
                    }
                });
                for (size_t i = 0; i < states_.size(); ++i) export_state(states_[i], first, end, columns[i]);
            }
            if (!keep_records) records_.release(cursor * record_bytes_, end * record_bytes_);
        }
        nb::list states;
        for (Exported& column : columns) states.append(nb::make_tuple(column.has_value.release(), column.values.release()));
        return nb::make_tuple(keys.release(), states);
    }

private:
    static constexpr size_t length_bytes = sizeof(uint32_t), inline_bytes = 20, lag = 32;

    char* record(size_t number) const { return static_cast<char*>(records_.data()) + number * record_bytes_; }

    static std::string_view key_in(const char* record, size_t width) {
        if (width) return {record, width};
        const uint32_t length = load<uint32_t>(record);
        return {length > inline_bytes ? load<const char*>(record + length_bytes) : record + length_bytes, length};
    }

    void keep_key(char* record, std::string_view key) {
        if (!key_width_) {
            put<uint32_t>(record, key.size());
            record += length_bytes;
            if (key.size() > inline_bytes) {
                put(record, long_keys_.allocate(key.size()));
                record = load<char*>(record);
            }
        }
        std::memcpy(record, key.data(), key.size());
    }

    void reserve(size_t rows) {
        index_.reserve(rows);
        if (const size_t needed = rows * record_bytes_; needed > capacity_bytes_) {
            records_.grow(capacity_bytes_, std::bit_ceil(needed));
            capacity_bytes_ = std::bit_ceil(needed);
        }
    }

    // For keys of a fixed width, only the second loop has branches that depend on the data. It takes the wrong guesses.
    [[gnu::flatten]] void find_records(const Column& keys, auto width, size_t first, std::span<char*> found) {
        char *const records = record(0), *const end = record(rows_);
        const size_t record_bytes = record_bytes_, known = rows_;
        auto key_at = [&, data = keys.data()](size_t i) { return width ? std::string_view(data + (first + i) * width, width) : keys[first + i]; };
        auto has_key = [&](const char* record, std::string_view key) {
            const std::string_view kept = key_in(record, width);
            return kept.size() == key.size() && same_bytes(kept.data(), key.data(), key.size());
        };
        uint32_t tags[KeyIndex::stretch], misses[KeyIndex::stretch];
        size_t miss_count = 0;
        // Three steps in one loop, each some rows behind the last, so that there is work to do while memory answers.
        for (size_t step = 0; step < found.size() + 2 * lag; ++step) {
            if (const size_t i = step; i < found.size()) index_.prefetch_home(tags[i] = KeyIndex::tag_of(key_at(i)));
            if (const size_t i = step - lag; i < found.size()) {
                found[i] = records + std::min<size_t>(index_.guess(tags[i]), known) * record_bytes;
                prefetch(found[i]);
                prefetch(found[i] + record_bytes - 1);
            }
            if (const size_t i = step - 2 * lag; i < found.size()) {
                misses[miss_count] = i;
                miss_count += (found[i] == end) | !has_key(found[i], key_at(i));
            }
        }
        for (size_t i : std::span(misses, miss_count)) {
            const std::string_view key = key_at(i);
            const size_t number = index_.find_or_add(tags[i], rows_, [&](size_t other) { return has_key(records + other * record_bytes, key); });
            found[i] = records + number * record_bytes;
            if (number == rows_) keep_key(record(rows_++), key);
        }
    }

    void update(State state, const Input& input, size_t first, std::span<char*> records) {
        const NullableColumn& column = input.column;
        const char* const values = column.data();
        auto for_each_value = [&](auto apply) {
            const bool has_nulls = column.has_nulls();
            for (size_t i = 0; i < records.size(); ++i) {
                if (!has_nulls || column.is_valid(first + i)) apply(records[i] + state.offset, first + i);
            }
        };
        auto add_whole = [&]<typename T>(T) {
            for_each_value([values](char* kept, size_t row) {
                const auto stored = load<__int128>(kept);
                __int128 sum = stored ? stored ^ no_whole_sum : 0;
                if (__builtin_add_overflow(sum, load<T>(values + row * sizeof(T)), &sum) || sum == no_whole_sum) {
                    throw std::overflow_error("a sum has more than 38 digits");
                }
                put(kept, sum ^ no_whole_sum);
            });
        };
        switch (state.operation) {
            case Operation::count:
                return for_each_value([values](char* kept, size_t row) { put(kept, load<int64_t>(kept) + load<int64_t>(values + 8 * row)); });
            case Operation::whole_sum:
                if (input.number == Number::int128) return add_whole(__int128{});
                return input.number == Number::int64 ? add_whole(int64_t{}) : add_whole(uint64_t{});
            case Operation::real_sum:
                return for_each_value([values](char* kept, size_t row) {
                    const auto stored = load<uint64_t>(kept);
                    const double sum = (stored ? std::bit_cast<double>(stored ^ no_real_sum) : -0.0) + load<double>(values + 8 * row);
                    put(kept, std::bit_cast<uint64_t>(sum) ^ no_real_sum);
                });
            case Operation::least:
                if (state.is_aside()) return for_each_value([&](char* kept, size_t row) { keep_least_aside(kept, column[row]); });
                return for_each_value([values, width = state.width](char* kept, size_t row) {
                    const char* value = values + row * width;
                    if (!*kept || std::memcmp(value, kept, width) < 0) std::memcpy(kept, value, width);
                });
        }
    }

    std::string_view aside(const char* kept) const { return aside_[load<uint32_t>(kept)]; }

    void keep_least_aside(char* kept, std::string_view value) {
        if (!load<uint32_t>(kept)) {
            put<uint32_t>(kept, aside_.size());
            aside_bytes_ += sizeof(std::string) + aside_.emplace_back(value).capacity();
        } else if (std::string& least = aside_[load<uint32_t>(kept)]; value < least) {
            aside_bytes_ -= least.capacity();
            aside_bytes_ += least.assign(value).capacity();
        }
    }

    void export_state(State state, size_t first, size_t end, Exported& to) const {
        uint8_t* has_value = to.has_value.room(end - first);
        char* value = to.values.data().room((end - first) * state.width);
        to.has_value.advance(end - first);
        to.values.data().advance((end - first) * state.width);
        const size_t record_bytes = record_bytes_;
        const char* kept = record(first) + state.offset;
        for (size_t left = end - first; left--; kept += record_bytes, ++has_value, value += state.width) {
            *has_value = true;
            if (state.operation == Operation::count) {
                put(value, load<int64_t>(kept));
            } else if (state.operation == Operation::whole_sum) {
                *has_value = load<__int128>(kept) != 0;
                put(value, *has_value ? load<__int128>(kept) ^ no_whole_sum : 0);
            } else if (state.operation == Operation::real_sum) {
                *has_value = load<uint64_t>(kept) != 0;
                put(value, *has_value ? load<uint64_t>(kept) ^ no_real_sum : 0);
            } else if (state.is_aside()) {
                to.values.push(aside(kept));
            } else {
                std::memcpy(value, kept, state.width);
                if (!*value) *value = encoded_null;
            }
        }
    }

    static constexpr char encoded_null = 2;

    size_t key_width_, record_bytes_, rows_ = 0;
    std::vector<State> states_;
    KeyIndex index_;
    size_t capacity_bytes_ = 4096;
    Pages records_{capacity_bytes_};
    Arena long_keys_;
    // The first stands for no value.
    std::deque<std::string> aside_{std::string(1, encoded_null)};
    size_t aside_bytes_ = 0;
};

}  // namespace

void bind_groups(nb::module_& module) {
    nb::class_<GroupTable>(module, "GroupTable")
        .def(nb::init<size_t, nb::list>())
        .def("__len__", &GroupTable::rows)
        .def("peak_bytes", &GroupTable::peak_bytes)
        .def("add", &GroupTable::add)
        .def("export_rows", &GroupTable::export_rows);
}
