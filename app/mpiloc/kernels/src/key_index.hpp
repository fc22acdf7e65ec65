// Finds the number that belongs to a key. The keys themselves lie with its owner, who compares them.
//
//   a slot   | tag: the upper half of the key's hash | the key's number + 1 |      0 where it is free
//
// A tag's upper bits are its home, so the index grows without looking at a key. Its speed is that of the cache's misses,
// and of mispredicted branches. So its users take a stretch of rows through three steps: `prefetch_home`, then `guess` to
// prefetch their own data, and `find` only where the guess will not do.
#pragma once

#include "hash.hpp"
#include "pages.hpp"

class KeyIndex {
public:
    static constexpr uint32_t none = UINT32_MAX;
    static constexpr size_t stretch = 256;

    static uint32_t tag_of(std::string_view key) { return hash_bytes(key) >> 32; }
    static size_t bytes_for(size_t keys) { return sizeof(Slot) << bits_for(keys); }

    size_t bytes() const { return sizeof(Slot) << bits_; }

    void reserve(size_t keys) {
        if (bits_for(keys) <= bits_) return;
        if (keys > INT32_MAX) throw std::length_error("a hash table must stay under 2^31 keys");
        const std::span<const Slot> old(slots_, size_t{1} << bits_);
        const Pages old_pages = std::exchange(pages_, Pages(bytes_for(keys)));
        slots_ = static_cast<Slot*>(pages_.data());
        bits_ = bits_for(keys);
        for (Slot slot : old) {
            if (slot.entry) *probe(slot.tag, [](uint32_t) { return false; }) = slot;
        }
    }

    void prefetch_home(uint32_t tag) const {
        prefetch(neighbourhood(tag));
        prefetch(neighbourhood(tag) + neighbours - 1);
    }

    // Without a branch: the key's number if it lies near its home and no neighbour shares its tag, and else any number.
    uint32_t guess(uint32_t tag) const {
        using Halves = uint32_t __attribute__((vector_size(16)));
        using Slots = uint64_t __attribute__((vector_size(16)));
        Slots found{};
        for (size_t i = 0; i < neighbours; i += 2) {
            const Halves two = load<Halves>(neighbourhood(tag) + i);
            found |= std::bit_cast<Slots>(two == tag) << 32 & std::bit_cast<Slots>(two);
        }
        return static_cast<uint32_t>((found[0] | found[1]) >> 32) - 1;
    }

    uint32_t find(uint32_t tag, auto is_the_key) const { return probe(tag, is_the_key)->entry - 1; }

    // A new key gets the number `next`. There must be room.
    uint32_t find_or_add(uint32_t tag, uint32_t next, auto is_the_key) {
        Slot* slot = probe(tag, is_the_key);
        if (!slot->entry) *slot = {tag, next + 1};
        return slot->entry - 1;
    }

    // Gives the key this number, and returns the one it had, or `none`. There must be room.
    uint32_t assign(uint32_t tag, uint32_t number, auto is_the_key) {
        return std::exchange(*probe(tag, is_the_key), Slot{tag, number + 1}).entry - 1;
    }

private:
    struct Slot {
        uint32_t tag;
        uint32_t entry;
    };

    static constexpr size_t neighbours = 8;

    static int bits_for(size_t keys) { return std::max<int>(9, std::bit_width(keys + keys / 3)); }
    size_t home(uint32_t tag) const { return tag >> (32 - bits_); }
    const Slot* neighbourhood(uint32_t tag) const { return slots_ + std::min(home(tag), (size_t{1} << bits_) - neighbours); }

    Slot* probe(uint32_t tag, auto is_the_key) const {
        const size_t mask = (size_t{1} << bits_) - 1;
        for (size_t at = home(tag);; at = (at + 1) & mask) {
            Slot& slot = slots_[at];
            if (!slot.entry || (slot.tag == tag && is_the_key(slot.entry - 1))) return &slot;
        }
    }

    int bits_ = bits_for(0);
    Pages pages_{bytes()};
    Slot* slots_ = static_cast<Slot*>(pages_.data());
};

// Keys are mostly a few words long, for which a call of memcmp costs more than the comparison.
inline bool same_bytes(const char* one, const char* other, size_t size) {
    if (size >= 4 && size < 8) {
        return !((load<uint32_t>(one) ^ load<uint32_t>(other)) | (load<uint32_t>(one + size - 4) ^ load<uint32_t>(other + size - 4)));
    }
    if (size < 8 || size > 32) return !std::memcmp(one, other, size);
    uint64_t difference = load<uint64_t>(one + size - 8) ^ load<uint64_t>(other + size - 8);
    for (size_t at = 0; at + 8 < size; at += 8) difference |= load<uint64_t>(one + at) ^ load<uint64_t>(other + at);
    return !difference;
}
