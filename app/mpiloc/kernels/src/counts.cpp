// A hash table that only counts: the inner loop of word count.
//
//   keys (views)  --hash-->  home slot  --linear probing-->  the key's slot: 16 bytes, key and count together
//
// - A key lies at its home, or after it with no free slot between.
// - The commonest key of a cluster tends to hold the home, so most rows take one comparison and no branch.
// - A key's count is its slot's, plus what `carried_` has for it once that has overflowed.
#include <map>
#include <vector>

#include "arena.hpp"
#include "slot.hpp"

namespace {

// Gives each key its first choice of 2^bits slots. The seed matters: rows that leave one table in its order would pile
// up in another that hashed alike.
struct Homes {
    uint64_t seed;
    int bits;

    size_t operator()(uint64_t head, uint64_t tail) const { return fold(head ^ salt_a, tail ^ salt_b) * seed >> (64 - bits); }
    size_t operator()(Key key) const { return (*this)(key.head, key.is_long() ? 0 : key.tail); }
};

class CountTable {
public:
    explicit CountTable(uint64_t seed) : homes_{fold(seed ^ salt_c, salt_b) | 1, 10} {}

    size_t rows() const { return rows_; }

    // The most memory held at any moment while `more` new keys go in, their own bytes aside.
    size_t peak_bytes(size_t more) const {
        size_t slots = capacity();
        while (rows_ + more > load_limit(slots)) slots *= 2;
        return slots * sizeof(Slot) + long_keys_.bytes();
    }

    // Each row stands for its count, or with None for one.
    void add(nb::handle key_parts, nb::handle count_buffer) {
        Column keys(key_parts);
        Borrowed counts(count_buffer);
        nb::gil_scoped_release unlocked;
        View converted[stretch];
        for (size_t first = 0; first < keys.rows(); first += stretch) {
            const size_t count = std::min(stretch, keys.rows() - first);
            while (rows_ + count > load_limit(capacity())) grow();
            const std::span<const View> views(views_of(keys, first, count, converted), count);
            if (counts.size()) {
                add_stretch<true>(views, keys.data(), counts.as<int64_t>().data() + first);
            } else {
                add_stretch<false>(views, keys.data(), nullptr);
            }
        }
    }

    // Rows from slot `cursor` on, about `limit` bytes of them, and the next cursor, which is 0 after the last.
    // Unless they are kept, the slots are spent by it, so that the rows can take their memory.
    nb::tuple export_rows(size_t cursor, size_t limit, bool keep_slots) {
        ColumnBuilder keys;
        Output<int64_t> counts;
        {
            nb::gil_scoped_release unlocked;
            const size_t first = cursor;
            const Slot* const table = slots().data();
            auto has_room = [&] { return keys.data().size() + 20 * keys.rows() < limit; };
            while (cursor < capacity() && has_room()) {
                // Listed first, without a branch: whether a slot is in use cannot be predicted.
                size_t used[stretch], count = 0;
                for (size_t end = std::min(capacity(), cursor + stretch); cursor < end; ++cursor) {
                    used[count] = cursor;
                    count += table[cursor].count() != 0;
                }
                for (size_t at : std::span(used, count)) prefetch(table[at].address());
                for (size_t at : std::span(used, count)) {
                    if (!has_room()) {
                        cursor = at;
                        break;
                    }
                    export_key(table[at].bytes(), keys);
                    auto carried = carried_.find(table[at].key());
                    counts.push(table[at].count() + (carried == carried_.end() ? 0 : carried->second));
                }
            }
            if (!keep_slots) pages_.release(first * sizeof(Slot), cursor * sizeof(Slot));
        }
        return nb::make_tuple(keys.release(), counts.release(), cursor % capacity());
    }

private:
    static constexpr size_t stretch = 512, ahead = 96;

    size_t capacity() const { return size_t{1} << homes_.bits; }
    static size_t load_limit(size_t slots) { return slots / 8 * 5; }
    std::span<Slot> slots() const { return {static_cast<Slot*>(pages_.data()), capacity()}; }
    static bool is_short(View key) { return key.length() - 1 < View::inline_limit; }  // and not empty

    static void export_key(std::string_view key, ColumnBuilder& keys) {
        char* to = keys.data().room(std::max<size_t>(key.size(), View::inline_limit));
        // A length that the compiler knows needs no call, and no branch on the key's own.
        if (key.size() - 1 < View::inline_limit) {
            std::memcpy(to, key.data(), View::inline_limit);
        } else {
            std::memcpy(to, key.data(), key.size());
        }
        keys.data().advance(key.size());
        keys.end_row();
    }

    // The first pass, over all the rows, counts those that are at home. It has no branch that depends on the data, and
    // asks memory for slots well before it needs them. Each pass over the misses asks for what the next one needs.
    template <bool is_weighted>
    void add_stretch(std::span<const View> keys, const char* text, const int64_t* weights) {
        Slot* const begin = slots().data();
        const Homes home = homes_;
        Slot nowhere{};
        nowhere.add(Slot::full);
        Slot* homes[stretch];
        uint32_t hits[stretch], misses[stretch];
        size_t hit_count = 0, miss_count = 0;

        auto locate = [&](size_t i) {
            Slot* slot = begin + home(keys[i].head, keys[i].tail);
            asm("" : "+r"(slot));  // or the compiler would branch, to spare the hash
            homes[i] = is_short(keys[i]) ? slot : &nowhere;
            prefetch(homes[i]);
        };
        auto visit = [&](size_t i) {
            const bool is_hit = homes[i]->has_room_for({keys[i].head, keys[i].tail});
            misses[miss_count] = i;
            miss_count += !is_hit;
            if constexpr (is_weighted) {
                hits[hit_count] = i;
                hit_count += is_hit;
            } else {
                homes[i]->add(is_hit);
            }
        };
        const size_t lead = std::min(keys.size(), ahead);
        for (size_t i = 0; i < lead; ++i) locate(i);
        for (size_t i = lead; i < keys.size(); ++i) {
            locate(i);
            visit(i - lead);
        }
        for (size_t i = keys.size() - lead; i < keys.size(); ++i) visit(i);

        Key strays[stretch];
        for (size_t n = 0; n < miss_count; ++n) {
            const size_t i = misses[n];
            strays[n] = {keys[i].head, keys[i].tail};
            if (!is_short(keys[i])) {
                if (keys[i].length()) strays[n] = Key::of_long({text + keys[i].offset(), keys[i].length()});
                homes[i] = begin + home(strays[n]);
                prefetch(homes[i]);
            }
            prefetch(homes[i] + 2);
        }
        for (size_t i : std::span(hits, hit_count)) add_to(*homes[i], weights[i]);
        for (size_t i : std::span(misses, miss_count)) prefetch(homes[i]->address());
        for (size_t n = 0; n < miss_count; ++n) {
            const size_t i = misses[n];
            Slot* slot = find(strays[n], keys[i].length(), homes[i]);
            add_to(*slot, is_weighted ? weights[i] : 1);
            // The other key moves on within its cluster, so it is still found.
            if (slot->count() > 2 * homes[i]->count()) std::swap(*slot, *homes[i]);
        }
    }

    void add_to(Slot& slot, int64_t weight) {
        slot.add(weight > 0 && weight < Slot::full - slot.count() ? weight : carry(slot, weight));
    }

    // Keeps aside what the slot's count cannot hold, and gives the step that leaves the count at 1.
    [[gnu::cold]] int64_t carry(const Slot& slot, int64_t weight) {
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
    Slot* find(Key key, uint32_t length, Slot* slot) {
        const std::string_view bytes(reinterpret_cast<const char*>(key.tail), key.is_long() ? length : 0);
        for (auto table = slots();; slot = slot == &table.back() ? table.data() : slot + 1) {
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
        char* kept = long_keys_.allocate(sizeof length + length);
        std::memcpy(kept, &length, sizeof length);
        return static_cast<char*>(std::memcpy(kept + sizeof length, bytes.data(), length));
    }

    // In place, since fresh pages cost more than the moves. A key's new home is about twice its old one, so going
    // backward it lands among slots that are done. The few keys that would not, near either end, wait until last.
    void grow() {
        const size_t old_capacity = capacity();
        pages_.grow(old_capacity * sizeof(Slot), 2 * old_capacity * sizeof(Slot));
        ++homes_.bits;
        std::span<Slot> table = slots();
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

    Homes homes_;
    Pages pages_{capacity() * sizeof(Slot)};
    size_t rows_ = 0;
    std::map<Key, int64_t> carried_;
    Arena long_keys_;
};

}  // namespace

void bind_counts(nb::module_& module) {
    using namespace nb::literals;
    nb::class_<CountTable>(module, "CountTable")
        .def(nb::init<uint64_t>())
        .def("__len__", &CountTable::rows)
        .def("peak_bytes", &CountTable::peak_bytes)
        .def("add", &CountTable::add, "keys"_a, "counts"_a.none())
        .def("export_rows", &CountTable::export_rows);
}
