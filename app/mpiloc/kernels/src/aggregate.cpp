// A hash table that keeps, for each key, a count and a sum, least or greatest value.
#include <vector>

#include "column.hpp"
#include "hash.hpp"
#include "pages.hpp"

namespace {

enum class Operation { count, sum, min, max };

// A short key is its view. A long one has its length and half its hash in `head`, and its address in `tail`.
using Key = View;

inline bool is_long(Key key) { return key.length() > View::inline_limit; }
inline const char* address(Key key) { return reinterpret_cast<const char*>(key.tail); }

// Half a cache line, so that a short key's look-up and update cost one miss. A free slot has the count 0.
struct Slot {
    Key key;
    int64_t count;
    uint64_t value;
};

template <Operation operation, typename T>
T merged(T kept, T next) {
    if constexpr (operation == Operation::sum && std::is_integral_v<T>) {
        if (__builtin_add_overflow(kept, next, &kept)) throw std::overflow_error("a sum does not fit in 64 bits");
        return kept;
    } else if constexpr (operation == Operation::sum) {
        return kept + next;
    } else {
        // NaN wins, so that the result does not depend on the order of the values.
        bool better = operation == Operation::min ? next < kept : next > kept;
        return better || next != next ? next : kept;
    }
}

class Aggregator {
public:
    Aggregator(int operation, uint64_t seed)
        : operation_(static_cast<Operation>(operation)), seed_(fold(seed ^ salt_c, salt_b) | 1) {}

    size_t rows() const { return rows_; }

    // The most memory held at any moment while `more` new keys go in, their own bytes aside.
    size_t peak_bytes(size_t more) const {
        size_t slots = capacity();
        while (rows_ + more > load_limit(slots)) slots *= 2;
        return slots * sizeof(Slot) + long_key_bytes_;
    }

    void add(nb::handle key_parts, nb::handle value_buffer, nb::handle count_buffer, bool real) {
        Column keys(key_parts);
        Borrowed values(value_buffer), counts(count_buffer);
        const int64_t* weights = counts.size() ? counts.as<int64_t>().data() : nullptr;
        nb::gil_scoped_release unlocked;
        if (real) {
            add_as(keys, values.as<double>().data(), weights);
        } else {
            add_as(keys, values.as<int64_t>().data(), weights);
        }
    }

    void make_values_real() {
        for (Slot& slot : slots()) {
            if (slot.count) slot.value = std::bit_cast<uint64_t>(static_cast<double>(static_cast<int64_t>(slot.value)));
        }
    }

    // Rows from slot `cursor` on, about `limit` bytes of them, and the next cursor, which is 0 after the last.
    // The slots are spent by it, so that the rows can take their memory.
    nb::tuple export_rows(size_t cursor, size_t limit) {
        ColumnBuilder keys;
        Output<uint64_t> values;
        Output<int64_t> counts;
        {
            nb::gil_scoped_release unlocked;
            const size_t first = cursor;
            for (; cursor < capacity() && keys.data().size() + 20 * keys.rows() < limit; ++cursor) {
                const Slot& slot = slots()[cursor];
                if (!slot.count) continue;
                if (is_long(slot.key)) {
                    keys.data().append(address(slot.key), slot.key.length());
                } else {
                    std::memcpy(keys.data().room(12), reinterpret_cast<const char*>(&slot.key) + 4, 12);
                    keys.data().advance(slot.key.length());
                }
                keys.end_row();
                counts.push(slot.count);
                if (operation_ != Operation::count) values.push(slot.value);
            }
            pages_.release(first * sizeof(Slot), cursor * sizeof(Slot));
        }
        return nb::make_tuple(keys.release(), values.release(), counts.release(), cursor % capacity());
    }

private:
    static constexpr size_t group = 256;

    size_t capacity() const { return size_t{1} << bits_; }
    static size_t load_limit(size_t slots) { return slots / 8 * 5; }
    std::span<Slot> slots() const { return {static_cast<Slot*>(pages_.data()), capacity()}; }

    // The seed matters: rows that leave one table in its order would pile up in another that hashed alike.
    size_t home(uint64_t head, uint64_t tail) const { return fold(head ^ salt_a, tail ^ salt_b) * seed_ >> (64 - bits_); }

    template <typename T>
    void add_as(const Column& keys, const T* values, const int64_t* weights) {
        switch (operation_) {
            case Operation::count: return add_rows<Operation::count>(keys, values, weights);
            case Operation::sum: return add_rows<Operation::sum>(keys, values, weights);
            case Operation::min: return add_rows<Operation::min>(keys, values, weights);
            case Operation::max: return add_rows<Operation::max>(keys, values, weights);
        }
    }

    // Works in passes over a group of rows. Those over all rows have no branch that depends on the data, and
    // each pass asks memory for what the next one needs.
    template <Operation operation, typename T>
    void add_rows(const Column& column, const T* values, const int64_t* weights) {
        Key converted[group], strays[group];
        Slot* homes[group];
        uint32_t at_home[group], elsewhere[group];
        for (size_t first = 0; first < column.rows(); first += group) {
            const size_t count = std::min(group, column.rows() - first);
            if (rows_ + count > load_limit(capacity())) grow();
            Slot *const begin = slots().data(), *const end = begin + capacity();
            auto update = [&](Slot* slot, size_t i) {
                if constexpr (operation != Operation::count) {
                    T next = values[first + i];
                    if (slot->count) next = merged<operation>(std::bit_cast<T>(slot->value), next);
                    slot->value = std::bit_cast<uint64_t>(next);
                }
                slot->count += weights ? weights[first + i] : 1;
            };

            const Key* keys = views_of(column, first, count, converted);
            for (size_t i = 0; i < count; ++i) {
                homes[i] = begin + home(keys[i].head, is_long(keys[i]) ? 0 : keys[i].tail);
                __builtin_prefetch(homes[i]);
            }
            size_t hits = 0, misses = 0;
            for (size_t i = 0; i < count; ++i) {
                const Slot& slot = *homes[i];
                uint64_t difference = (slot.key.head ^ keys[i].head) | (slot.key.tail ^ keys[i].tail);
                bool hit = (difference == 0) & (keys[i].length() - 1 < View::inline_limit);  // neither long nor empty
                at_home[hits] = elsewhere[misses] = i;
                hits += hit, misses += !hit;
            }
            for (size_t n = 0; n < misses; ++n) {
                size_t i = elsewhere[n];
                Key key = keys[i];
                if (is_long(key)) {
                    std::string_view bytes(column.data() + key.offset(), key.length());
                    key = {bytes.size() | hash_bytes(bytes) << 32, reinterpret_cast<uint64_t>(bytes.data())};
                    homes[i] = begin + home(key.head, 0);
                    __builtin_prefetch(homes[i]);
                }
                __builtin_prefetch(homes[i] + 2);
                strays[n] = key;
            }
            for (size_t i : std::span(at_home, hits)) update(homes[i], i);
            for (size_t i : std::span(elsewhere, misses)) {
                __builtin_prefetch(is_long(homes[i]->key) ? address(homes[i]->key) : column.data());
            }
            for (size_t n = 0; n < misses; ++n) update(find(strays[n], homes[elsewhere[n]], begin, end), elsewhere[n]);
        }
    }

    static const View* views_of(const Column& column, size_t first, size_t count, View* scratch) {
        if (column.views()) return column.views() + first;
        for (size_t i = 0; i < count; ++i) {
            std::string_view bytes = column[first + i];
            View::make(scratch + i, column.data(), column.data_size(), bytes.data() - column.data(), bytes.size());
        }
        return scratch;
    }

    // The key's slot, newly taken if need be.
    Slot* find(Key key, Slot* slot, Slot* begin, Slot* end) {
        for (;; slot = slot + 1 == end ? begin : slot + 1) {
            if (!slot->count) [[unlikely]] {
                slot->key = is_long(key) ? keep(key) : key;
                ++rows_;
                return slot;
            }
            if (slot->key.head == key.head) [[likely]] {
                if (slot->key.tail == key.tail) [[likely]] return slot;
                if (is_long(key) && std::memcmp(address(slot->key), address(key), key.length()) == 0) return slot;
            }
        }
    }

    Key keep(Key key) {
        if (key.length() > free_bytes_) {
            free_bytes_ = std::max<size_t>(key.length(), std::clamp<size_t>(long_key_bytes_, 64 << 10, 2 << 20));
            free_ = static_cast<char*>(long_keys_.emplace_back(free_bytes_).data());
            long_key_bytes_ += free_bytes_;
        }
        key.tail = reinterpret_cast<uint64_t>(std::memcpy(free_, address(key), key.length()));
        free_ += key.length();
        free_bytes_ -= key.length();
        return key;
    }

    // In place, since fresh pages cost more than the moves. A key's new home is about twice its old one, so going
    // backward it lands among slots that are done. The few keys that would not, near either end, wait until last.
    void grow() {
        const size_t old_capacity = capacity();
        Pages larger(2 * old_capacity * sizeof(Slot));
        larger.take_over(std::move(pages_), old_capacity * sizeof(Slot));
        pages_ = std::move(larger);
        ++bits_;
        std::span<Slot> table = slots();
        auto home_of = [&](const Slot& slot) { return home(slot.key.head, is_long(slot.key) ? 0 : slot.key.tail); };
        std::vector<Slot> waiting;
        for (size_t from = old_capacity; from--;) {
            if (!table[from].count) continue;
            const Slot slot = std::exchange(table[from], Slot{});
            size_t at = home_of(slot);
            while (at >= from && at < table.size() && table[at].count) ++at;
            if (at >= from && at < table.size()) {
                table[at] = slot;
            } else {
                waiting.push_back(slot);
            }
        }
        for (const Slot& slot : waiting) {
            size_t at = home_of(slot);
            while (table[at].count) at = (at + 1) & (table.size() - 1);
            table[at] = slot;
        }
    }

    Operation operation_;
    uint64_t seed_;
    int bits_ = 10;
    Pages pages_{capacity() * sizeof(Slot)};
    size_t rows_ = 0;
    std::vector<Pages> long_keys_;
    size_t long_key_bytes_ = 0;
    char* free_ = nullptr;
    size_t free_bytes_ = 0;
};

}  // namespace

void bind_aggregate(nb::module_& module) {
    using namespace nb::literals;
    nb::class_<Aggregator>(module, "Aggregator")
        .def(nb::init<int, uint64_t>())
        .def("__len__", &Aggregator::rows)
        .def("peak_bytes", &Aggregator::peak_bytes)
        .def("add", &Aggregator::add, "keys"_a, "values"_a.none(), "counts"_a.none(), "real"_a)
        .def("make_values_real", &Aggregator::make_values_real)
        .def("export_rows", &Aggregator::export_rows);
}
