// Copies between a packed buffer and scattered pieces of a larger one.
#include "bytes.hpp"

namespace {

struct Pieces {
    Borrowed offset_buffer, length_buffer;
    std::span<const int64_t> offsets = offset_buffer.as<int64_t>(), lengths = length_buffer.as<int64_t>();

    Pieces(nb::handle offsets, nb::handle lengths) : offset_buffer(offsets), length_buffer(lengths) {}

    void check(size_t spread_size, size_t packed_size) const {
        bool fits = offsets.size() == lengths.size();
        for (size_t i = 0; fits && i < offsets.size(); ++i) {
            size_t offset = offsets[i], length = lengths[i];
            fits = offset <= spread_size && length <= spread_size - offset && length <= packed_size;
            packed_size -= length;
        }
        if (!fits) throw std::out_of_range("a piece lies outside its buffer");
    }
};

void gather(nb::handle spread_buffer, nb::handle offsets, nb::handle lengths, nb::handle packed_buffer) {
    Borrowed spread(spread_buffer), packed(packed_buffer, PyBUF_WRITABLE);
    Pieces pieces(offsets, lengths);
    nb::gil_scoped_release unlocked;
    pieces.check(spread.size(), packed.size());
    char* out = packed.data();
    for (size_t i = 0; i < pieces.offsets.size(); out += pieces.lengths[i++]) {
        std::memcpy(out, spread.data() + pieces.offsets[i], pieces.lengths[i]);
    }
}

// `marks` has a bit for each byte of `spread`. Returns the first byte that was marked already, or -1.
int64_t scatter_once(nb::handle packed_buffer, nb::handle offsets, nb::handle lengths, nb::handle spread_buffer,
                     nb::handle mark_buffer) {
    Borrowed packed(packed_buffer), spread(spread_buffer, PyBUF_WRITABLE), marks(mark_buffer, PyBUF_WRITABLE);
    Pieces pieces(offsets, lengths);
    nb::gil_scoped_release unlocked;
    pieces.check(std::min(spread.size(), marks.size() / 8 * 64), packed.size());
    auto* words = reinterpret_cast<uint64_t*>(marks.data());
    const char* in = packed.data();
    for (size_t i = 0; i < pieces.offsets.size(); in += pieces.lengths[i++]) {
        for (int64_t at = pieces.offsets[i], end = at + pieces.lengths[i]; at < end; at = (at | 63) + 1) {
            uint64_t bits = ~uint64_t{0} >> (64 - std::min(end - at, 64 - at % 64)) << at % 64;
            if (uint64_t twice = words[at / 64] & bits) return at / 64 * 64 + std::countr_zero(twice);
            words[at / 64] |= bits;
        }
        std::memcpy(spread.data() + pieces.offsets[i], in, pieces.lengths[i]);
    }
    return -1;
}

}  // namespace

void bind_pieces(nb::module_& module) {
    module.def("gather", gather);
    module.def("scatter_once", scatter_once);
}
