// A column of fixed width whose rows lie in many buffers.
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
            parts_.push_back({part.data(), rows_, rows_ + part.size() / width});
            rows_ = parts_.back().end;
            while (part_of_stride_.size() * stride < rows_) part_of_stride_.push_back(parts_.size() - 1);
        }
    }

    SpreadColumn(const SpreadColumn&) = delete;

    size_t rows() const { return rows_; }
    size_t width() const { return width_; }

    std::string_view operator[](size_t row) const {
        if (row >= rows_) throw std::out_of_range("there is no such row");
        const Part* part = &parts_[part_of_stride_[row / stride]];
        while (row >= part->end) ++part;
        return {part->data + (row - part->first) * width_, width_};
    }

private:
    static constexpr size_t stride = 256;
    struct Part {
        const char* data;
        size_t first, end;
    };

    size_t width_, rows_ = 0;
    std::deque<Borrowed> borrowed_;
    std::vector<Part> parts_;
    std::vector<uint32_t> part_of_stride_;
};
