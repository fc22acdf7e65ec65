// A column of byte strings whose rows lie in many buffers.
#pragma once

#include <deque>
#include <vector>

#include "bytes.hpp"

class SpreadColumn {
public:
    SpreadColumn(nb::list buffers, size_t width) : width_(width) {
        if (!width) throw std::invalid_argument("rows need a width");
        for (nb::handle buffer : buffers) {
            const Borrowed& part = borrowed_.emplace_back(buffer);
            add_part(part.data(), nullptr, part.size() / width);
        }
    }

    // Takes pairs of Arrow's offsets and data.
    explicit SpreadColumn(nb::list pairs) : width_(0) {
        for (nb::handle pair : pairs) {
            const auto offsets = borrowed_.emplace_back(pair[0]).as<int32_t>();
            if (offsets.empty()) throw std::invalid_argument("a part has no offsets");
            add_part(borrowed_.emplace_back(pair[1]).data(), offsets.data(), offsets.size() - 1);
        }
    }

    SpreadColumn(const SpreadColumn&) = delete;

    size_t rows() const { return rows_; }
    // 0 unless it is fixed.
    size_t width() const { return width_; }

    std::string_view operator[](size_t row) const {
        if (row >= rows_) throw std::out_of_range("there is no such row");
        const Part* part = &parts_[part_of_stride_[row / stride]];
        while (row >= part->end) ++part;
        row -= part->first;
        if (width_) return {part->data + row * width_, width_};
        return {part->data + part->offsets[row], part->data + part->offsets[row + 1]};
    }

private:
    static constexpr size_t stride = 256;
    struct Part {
        const char* data;
        const int32_t* offsets;
        size_t first, end;
    };

    void add_part(const char* data, const int32_t* offsets, size_t rows) {
        parts_.push_back({data, offsets, rows_, rows_ + rows});
        rows_ += rows;
        while (part_of_stride_.size() * stride < rows_) part_of_stride_.push_back(parts_.size() - 1);
    }

    size_t width_, rows_ = 0;
    std::deque<Borrowed> borrowed_;
    std::vector<Part> parts_;
    std::vector<uint32_t> part_of_stride_;
};
