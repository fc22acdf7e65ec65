// The slots of the table that counts. Their size sets its speed, which is that of the cache's misses.
#pragma once

#include "column.hpp"
#include "hash.hpp"

// A short key is its view. A long one has `long_mark` and half its hash in `head`, and its address in `tail`.
struct Key {
    static constexpr uint64_t long_mark = 15;
    uint64_t head;
    uint64_t tail;

    static Key of_long(std::string_view bytes) {
        return {long_mark | hash_bytes(bytes) << 32, reinterpret_cast<uint64_t>(bytes.data())};
    }
    bool is_long() const { return (head & long_mark) == long_mark; }
    auto operator<=>(const Key&) const = default;
};

// A quarter of a cache line: the count lies in the 28 bits of `head` that a key's length leaves free. A free slot
// has the count 0. A long key's address is that of its bytes, and their number stands just before them.
struct Slot {
    static constexpr int64_t full = 1 << 27;
    static constexpr uint64_t count_bits = (2 * full - 1) << 4;
    uint64_t head;
    uint64_t tail;

    Key key() const { return {head & ~count_bits, tail}; }
    int64_t count() const { return (head & count_bits) >> 4; }
    // Whether it is this short key's slot, and not full. One comparison tells both, as no length has the bit of `full`.
    bool has_room_for(Key key) const { return (((head & ~((full - 1) << 4)) ^ key.head) | (tail ^ key.tail)) == 0; }
    void add(int64_t more) { head += static_cast<uint64_t>(more) << 4; }

    const char* address() const {
        return key().is_long() ? reinterpret_cast<const char*>(tail) : reinterpret_cast<const char*>(this) + 4;
    }
    std::string_view bytes() const {
        return {address(), key().is_long() ? load<uint32_t>(address() - 4) : head & Key::long_mark};
    }
};
