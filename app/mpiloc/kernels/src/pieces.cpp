// Copies between a packed buffer and scattered pieces of a larger one.
#include <deque>
#include <vector>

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

// A column of fixed width whose rows lie in many buffers.
class SpreadColumn {
public:
    SpreadColumn(nb::list buffers, size_t width) : width_(width) {
        if (!width) throw std::invalid_argument("rows need a width");
        for (nb::handle buffer : buffers) {
            const Borrowed& part = borrowed_.emplace_back(buffer);
            parts_.push_back({part.data(), rows_, rows_ + part.size() / width});
            rows_ = parts_.back().end;
            while (part_of_stride_.size() * stride < rows_) part_of_stride_.push_back(parts_.size() - 1);
        }
    }

    SpreadColumn(const SpreadColumn&) = delete;

    Memory take(nb::handle row_buffer) const {
        Borrowed borrowed(row_buffer);
        auto rows = borrowed.as<uint32_t>();
        Output<char> taken;
        {
            nb::gil_scoped_release unlocked;
            taken.room(rows.size() * width_);
            for (size_t i = 0; i < rows.size(); ++i) {
                const char* later = address(rows[std::min(i + ahead, rows.size() - 1)]);
                for (size_t byte : {size_t{0}, width_ / 2, width_ - 1}) __builtin_prefetch(later + byte);
                taken.append(address(rows[i]), width_);
            }
        }
        return taken.release();
    }

private:
    static constexpr size_t stride = 256, ahead = 12;
    struct Part {
        const char* data;
        size_t first, end;
    };

    const char* address(size_t row) const {
        if (row >= rows_) throw std::out_of_range("there is no such row");
        const Part* part = &parts_[part_of_stride_[row / stride]];
        while (row >= part->end) ++part;
        return part->data + (row - part->first) * width_;
    }

    size_t width_, rows_ = 0;
    std::deque<Borrowed> borrowed_;
    std::vector<Part> parts_;
    std::vector<uint32_t> part_of_stride_;
};

}  // namespace

void bind_pieces(nb::module_& module) {
    module.def("gather", gather);
    module.def("scatter_once", scatter_once);
    nb::class_<SpreadColumn>(module, "SpreadColumn", nb::is_final())
        .def(nb::init<nb::list, size_t>())
        .def("take", &SpreadColumn::take);
}
