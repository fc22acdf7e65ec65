// Copies scattered extents of a buffer into a packed one.
#include "extents.hpp"

namespace {

void gather(nb::handle spread_buffer, nb::handle offset_buffer, nb::handle length_buffer, nb::handle packed_buffer) {
    Borrowed spread(spread_buffer), offsets(offset_buffer), lengths(length_buffer);
    Borrowed packed(packed_buffer, PyBUF_WRITABLE);
    Extents extents{offsets.as<int64_t>(), lengths.as<int64_t>()};
    nb::gil_scoped_release unlocked;
    extents.check(spread.size(), packed.size());
    char* out = packed.data();
    for (size_t i = 0; i < extents.size(); out += extents.lengths[i++]) {
        std::memcpy(out, spread.data() + extents.offsets[i], extents.lengths[i]);
    }
}

}  // namespace

void bind_extents(nb::module_& module) { module.def("gather", gather); }
