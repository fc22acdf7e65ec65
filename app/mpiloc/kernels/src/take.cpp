// Picks rows of a column by their numbers.
#include <deque>
#include <vector>

#include "column.hpp"

namespace {

// Memory is asked for so many rows before they are copied.
constexpr size_t ahead = 12;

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
            char* out = taken.room(rows.size() * width_);
            taken.advance(rows.size() * width_);
            for (size_t i = 0; i < rows.size(); ++i, out += width_) {
                const char* later = address(rows[std::min(i + ahead, rows.size() - 1)]);
                for (size_t byte : {size_t{0}, width_ / 2, width_ - 1}) __builtin_prefetch(later + byte);
                // A length that the compiler knows needs no call.
                width_ == 8 ? std::memcpy(out, address(rows[i]), 8) : std::memcpy(out, address(rows[i]), width_);
            }
        }
        return taken.release();
    }

private:
    static constexpr size_t stride = 256;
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

nb::tuple take_binary(nb::handle parts, nb::handle row_buffer) {
    Column column(parts);
    Borrowed borrowed(row_buffer);
    auto rows = borrowed.as<uint32_t>();
    ColumnBuilder taken;
    {
        nb::gil_scoped_release unlocked;
        size_t size = 0;
        for (uint32_t row : rows) {
            if (row >= column.rows()) throw std::out_of_range("there is no such row");
            size += column[row].size();
        }
        if (size > INT32_MAX) throw std::length_error("a column of one batch must stay under 2 GiB");
        taken.data().room(size);
        for (size_t i = 0; i < rows.size(); ++i) {
            __builtin_prefetch(column[rows[std::min(i + ahead, rows.size() - 1)]].data());
            taken.push(column[rows[i]]);
        }
    }
    return taken.release();
}

}  // namespace

void bind_take(nb::module_& module) {
    module.def("take_binary", take_binary);
    nb::class_<SpreadColumn>(module, "SpreadColumn", nb::is_final())
        .def(nb::init<nb::list, size_t>())
        .def("take", &SpreadColumn::take);
}
