// A list of byte ranges whose bytes lie packed, one after the other, in a buffer.
#pragma once

#include "bytes.hpp"

struct Extents {
    std::span<const int64_t> offsets, lengths;

    size_t size() const { return offsets.size(); }
    int64_t end(size_t i) const { return offsets[i] + lengths[i]; }

    void check(size_t spread_size, size_t packed_size) const {
        bool fits = offsets.size() == lengths.size();
        for (size_t i = 0; fits && i < offsets.size(); ++i) {
            size_t offset = offsets[i], length = lengths[i];
            fits = offset <= spread_size && length <= spread_size - offset && length <= packed_size;
            packed_size -= length;
        }
        if (!fits) throw std::out_of_range("an extent lies outside its buffer");
    }
};
