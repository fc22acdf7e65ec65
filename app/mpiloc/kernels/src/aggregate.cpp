// A hash table that keeps, for each key, a count and a sum, least or greatest value.
#include <map>
#include <vector>

#include "pages.hpp"
#include "slot.hpp"

namespace {

enum class Operation { count, sum, min, max };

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

// Gives each key its first choice of 2^bits slots. The seed matters: rows that leave one table in its order would pile
// up in another that hashed alike.
struct Homes {
    uint64_t seed;
    int bits;

    size_t operator()(uint64_t head, uint64_t tail) const { return fold(head ^ salt_a, tail ^ salt_b) * seed >> (64 - bits); }
    size_t operator()(Key key) const { return (*this)(key.head, key.is_long() ? 0 : key.tail); }
};

class Aggregator {
public:
    Aggregator(int operation, uint64_t seed)
        : operation_(static_cast<Operation>(operation)), homes_{fold(seed ^ salt_c, salt_b) | 1, 10} {}

    size_t rows() const { return rows_; }

    // The most memory held at any moment while `more` new keys go in, their own bytes aside.
    size_t peak_bytes(size_t more) const {
        size_t slots = capacity();
        while (rows_ + more > load_limit(slots)) slots *= 2;
        return slots * slot_bytes() + long_key_bytes_;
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
        if (operation_ == Operation::count) throw std::logic_error("a table that only counts has no values");
        for (ValueSlot& slot : slots<ValueSlot>()) {
            if (slot.count()) slot.value = std::bit_cast<uint64_t>(static_cast<double>(static_cast<int64_t>(slot.value)));
        }
    }

    // Rows from slot `cursor` on, about `limit` bytes of them, and the next cursor, which is 0 after the last.
    // Unless they are kept, the slots are spent by it, so that the rows can take their memory.
    nb::tuple export_rows(size_t cursor, size_t limit, bool keep_slots) {
        ColumnBuilder keys;
        Output<uint64_t> values;
        Output<int64_t> counts;
        {
            nb::gil_scoped_release unlocked;
            const size_t first = cursor;
            auto slot_at = [table = slots<CountSlot>().data(), step = slot_bytes() / sizeof(CountSlot)](size_t at) {
                return table + at * step;
            };
            auto has_room = [&] { return keys.data().size() + 20 * keys.rows() < limit; };
            while (cursor < capacity() && has_room()) {
                // Listed first, without a branch: whether a slot is in use cannot be predicted.
                size_t used[group], count = 0;
                for (size_t end = std::min(capacity(), cursor + group); cursor < end; ++cursor) {
                    used[count] = cursor, count += slot_at(cursor)->count() != 0;
                }
                for (size_t at : std::span(used, count)) __builtin_prefetch(slot_at(at)->address());
                for (size_t at : std::span(used, count)) {
                    if (!has_room()) {
                        cursor = at;
                        break;
                    }
                    const CountSlot& slot = *slot_at(at);
                    const std::string_view key = slot.bytes();
                    // A length that the compiler knows needs no call, and no branch on the key's own.
                    char* to = keys.data().room(std::max<size_t>(key.size(), View::inline_limit));
                    key.size() - 1 < View::inline_limit ? std::memcpy(to, key.data(), View::inline_limit) : std::memcpy(to, key.data(), key.size());
                    keys.data().advance(key.size());
                    keys.end_row();
                    auto carried = carried_.find(slot.key());
                    counts.push(slot.count() + (carried == carried_.end() ? 0 : carried->second));
                    if (operation_ != Operation::count) values.push(slots<ValueSlot>()[at].value);
                }
            }
            if (!keep_slots) pages_.release(first * slot_bytes(), cursor * slot_bytes());
        }
        return nb::make_tuple(keys.release(), values.release(), counts.release(), cursor % capacity());
    }

private:
    static constexpr size_t group = 512, ahead = 96;

    size_t capacity() const { return size_t{1} << homes_.bits; }
    static size_t load_limit(size_t slots) { return slots / 8 * 5; }
    size_t slot_bytes() const { return operation_ == Operation::count ? sizeof(CountSlot) : sizeof(ValueSlot); }

    template <typename Slot>
    std::span<Slot> slots() const {
        return {static_cast<Slot*>(pages_.data()), capacity()};
    }

    template <typename T>
    void add_as(const Column& keys, const T* values, const int64_t* weights) {
        switch (operation_) {
            case Operation::count:
                if (!weights) return add_rows<Operation::count, true>(keys, values, weights);
                return add_rows<Operation::count>(keys, values, weights);
            case Operation::sum: return add_rows<Operation::sum>(keys, values, weights);
            case Operation::min: return add_rows<Operation::min>(keys, values, weights);
            case Operation::max: return add_rows<Operation::max>(keys, values, weights);
        }
    }

    // Works in passes over a group of rows. The one over all rows has no branch that depends on the data, and asks
    // memory for slots well before it needs them. Each of the later passes asks for what the next one needs.
    template <Operation operation, bool only_tallies = false, typename T>
    void add_rows(const Column& column, const T* values, const int64_t* weights) {
        using Slot = std::conditional_t<operation == Operation::count, CountSlot, ValueSlot>;
        View converted[group];
        Key strays[group];
        Slot* homes[group];
        uint32_t at_home[group], elsewhere[group];
        Slot nowhere{};
        nowhere.add(CountSlot::full);
        for (size_t first = 0; first < column.rows(); first += group) {
            const size_t count = std::min(group, column.rows() - first);
            while (rows_ + count > load_limit(capacity())) grow<Slot>();
            Slot* const begin = slots<Slot>().data();
            const Homes home = homes_;
            auto update = [&](Slot* slot, size_t i) {
                if constexpr (operation != Operation::count) {
                    T next = values[first + i];
                    if (slot->count()) next = merged<operation>(std::bit_cast<T>(slot->value), next);
                    slot->value = std::bit_cast<uint64_t>(next);
                }
                int64_t weight = !only_tallies && weights ? weights[first + i] : 1;
                bool fits = weight > 0 && weight < CountSlot::full - slot->count();
                slot->add(fits ? weight : carry(*slot, weight));
            };

            const View* keys = views_of(column, first, count, converted);
            auto is_short = [&](size_t i) { return keys[i].length() - 1 < View::inline_limit; };  // and not empty
            auto locate = [&](size_t i) {
                Slot* slot = begin + home(keys[i].head, keys[i].tail);
                asm("" : "+r"(slot));  // or the compiler would branch, to spare the hash
                __builtin_prefetch(homes[i] = is_short(i) ? slot : &nowhere);
            };
            size_t hits = 0, misses = 0;
            auto visit = [&](size_t i) {
                const bool hit = homes[i]->has_room_for({keys[i].head, keys[i].tail});
                elsewhere[misses] = i, misses += !hit;
                if constexpr (only_tallies) {
                    homes[i]->add(hit);
                } else {
                    at_home[hits] = i, hits += hit;
                }
            };
            const size_t lead = std::min(count, ahead);
            for (size_t i = 0; i < lead; ++i) locate(i);
            for (size_t i = lead; i < count; ++i) locate(i), visit(i - lead);
            for (size_t i = count - lead; i < count; ++i) visit(i);

            for (size_t n = 0; n < misses; ++n) {
                size_t i = elsewhere[n];
                strays[n] = {keys[i].head, keys[i].tail};
                if (!is_short(i)) {
                    if (keys[i].length()) strays[n] = Key::of_long({column.data() + keys[i].offset(), keys[i].length()});
                    homes[i] = begin + home(strays[n]);
                    __builtin_prefetch(homes[i]);
                }
                __builtin_prefetch(homes[i] + 2);
            }
            for (size_t i : std::span(at_home, hits)) update(homes[i], i);
            for (size_t i : std::span(elsewhere, misses)) __builtin_prefetch(homes[i]->address());
            for (size_t n = 0; n < misses; ++n) {
                size_t i = elsewhere[n];
                Slot* slot = find(strays[n], keys[i].length(), homes[i]);
                update(slot, i);
                // The commoner key gets the home slot. The other moves on within its cluster, so it is still found.
                if (slot->count() > 2 * homes[i]->count()) std::swap(*slot, *homes[i]);
            }
        }
    }

    // Keeps aside what the slot's count cannot hold, and gives the step that leaves the count at 1.
    [[gnu::cold]] int64_t carry(const CountSlot& slot, int64_t weight) {
        carried_[slot.key()] += slot.count() + weight - 1;
        return 1 - slot.count();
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
    template <typename Slot>
    Slot* find(Key key, uint32_t length, Slot* slot) {
        const std::string_view bytes(reinterpret_cast<const char*>(key.tail), key.is_long() ? length : 0);
        for (auto table = slots<Slot>();; slot = slot == &table.back() ? table.data() : slot + 1) {
            if (!slot->count()) [[unlikely]] {
                slot->head = key.head;
                slot->tail = key.is_long() ? reinterpret_cast<uint64_t>(keep(bytes)) : key.tail;
                ++rows_;
                return slot;
            }
            if (slot->key().head == key.head && (key.is_long() ? slot->bytes() == bytes : slot->tail == key.tail)) return slot;
        }
    }

    const char* keep(std::string_view bytes) {
        const uint32_t length = bytes.size();
        const size_t size = sizeof length + length;
        if (size > free_bytes_) {
            free_bytes_ = std::max(size, std::clamp<size_t>(long_key_bytes_, 64 << 10, 2 << 20));
            free_ = static_cast<char*>(long_keys_.emplace_back(free_bytes_).data());
            long_key_bytes_ += free_bytes_;
        }
        std::memcpy(free_, &length, sizeof length);
        std::memcpy(free_ + sizeof length, bytes.data(), length);
        free_ += size;
        free_bytes_ -= size;
        return free_ - length;
    }

    // In place, since fresh pages cost more than the moves. A key's new home is about twice its old one, so going
    // backward it lands among slots that are done. The few keys that would not, near either end, wait until last.
    template <typename Slot>
    void grow() {
        const size_t old_capacity = capacity();
        Pages larger(2 * old_capacity * sizeof(Slot));
        larger.take_over(std::move(pages_), old_capacity * sizeof(Slot));
        pages_ = std::move(larger);
        ++homes_.bits;
        std::span<Slot> table = slots<Slot>();
        std::vector<Slot> waiting;
        for (size_t from = old_capacity; from--;) {
            if (!table[from].count()) continue;
            const Slot slot = std::exchange(table[from], Slot{});
            size_t at = homes_(slot.key());
            while (at >= from && at < table.size() && table[at].count()) ++at;
            if (at >= from && at < table.size()) {
                table[at] = slot;
            } else {
                waiting.push_back(slot);
            }
        }
        for (const Slot& slot : waiting) {
            size_t at = homes_(slot.key());
            while (table[at].count()) at = (at + 1) & (table.size() - 1);
            table[at] = slot;
        }
    }

    Operation operation_;
    Homes homes_;
    Pages pages_{capacity() * slot_bytes()};
    size_t rows_ = 0;
    std::map<Key, int64_t> carried_;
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
