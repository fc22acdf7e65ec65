// Arrow's layouts for columns of byte strings. columns.py describes them to this side.
#pragma once

#include <array>

#include "bytes.hpp"

// An entry of a binary view: the length, then up to 12 bytes padded with zeros, or else the first four bytes,
// a buffer's number and an offset.
struct View {
    static constexpr uint32_t inline_limit = 12;
    uint64_t head;
    uint64_t tail;

    uint32_t length() const { return static_cast<uint32_t>(head); }
    uint32_t offset() const { return static_cast<uint32_t>(tail >> 32); }

    // Free of branches but at the edges of the buffer, since words' lengths cannot be predicted.
    static void make(View* view, const char* data, size_t size, uint32_t offset, uint32_t length) {
        using Lanes = uint32_t __attribute__((vector_size(16)));
        // For each length, and last for all long ones: the bytes that come from the text and from the numbers.
        alignas(32) static constexpr auto masks = [] {
            std::array<std::array<uint8_t, 32>, inline_limit + 2> made{};
            for (uint32_t length = 0; length < made.size(); ++length) {
                std::fill_n(made[length].begin() + 4, length > inline_limit ? 4 : length, 255);
                std::fill_n(made[length].begin() + 16, length > inline_limit ? 16 : 4, 255);
            }
            return made;
        }();
        Lanes text{};
        if (offset >= 4 && offset + inline_limit <= size) [[likely]] {
            text = load<Lanes>(data + offset - 4);
        } else {
            char padded[16] = {};
            std::memcpy(padded + 4, data + offset, std::min(length, inline_limit));
            text = load<Lanes>(padded);
        }
        const uint8_t* mask = masks[std::min(length, inline_limit + 1)].data();
        Lanes made = (text & load<Lanes>(mask)) | (Lanes{length, 0, 0, offset} & load<Lanes>(mask + 16));
        std::memcpy(view, &made, sizeof made);
    }
};

// Arrow's offsets have 31 bits.
inline void check_column_bytes(size_t size) {
    if (size > INT32_MAX) throw std::length_error("a column of one batch must stay under 2 GiB");
}

class Column {
public:
    enum Layout { with_offsets, with_views, fixed_width };

    explicit Column(nb::handle parts)
        : layout_(static_cast<Layout>(nb::cast<int>(parts[0]))),
          rows_(nb::cast<size_t>(parts[1])),
          index_(parts[2]),
          data_(parts[3]) {
        if (layout_ == fixed_width && rows_) width_ = data_.size() / rows_;
        check_column_bytes(data_.size());
    }

    size_t rows() const { return rows_; }
    // 0 unless it is fixed.
    size_t width() const { return width_; }
    const char* data() const { return data_.data(); }
    size_t data_size() const { return data_.size(); }
    const View* views() const { return layout_ == with_views ? index_.as<View>().data() : nullptr; }

    std::string_view operator[](size_t row) const {
        if (layout_ == fixed_width) return {data() + row * width_, width_};
        if (layout_ == with_offsets) {
            auto offsets = index_.as<int32_t>();
            return {data() + offsets[row], static_cast<size_t>(offsets[row + 1] - offsets[row])};
        }
        const View& view = views()[row];
        if (view.length() > View::inline_limit) return {data() + view.offset(), view.length()};
        return {reinterpret_cast<const char*>(&view) + 4, view.length()};
    }

private:
    Layout layout_;
    size_t rows_;
    size_t width_ = 0;
    Borrowed index_;
    Borrowed data_;
};

// Its parts are a Column's, the validity bitmap or None, and the first row's bit in that.
class NullableColumn : public Column {
public:
    explicit NullableColumn(nb::handle parts) : Column(parts[0]), validity_(parts[1]), first_bit_(nb::cast<size_t>(parts[2])) {}

    bool has_nulls() const { return validity_.size(); }
    bool is_valid(size_t row) const { return !has_nulls() || validity_.data()[(first_bit_ + row) / 8] >> (first_bit_ + row) % 8 & 1; }

private:
    Borrowed validity_;
    size_t first_bit_;
};

// Builds a binary column: offsets and data.
class ColumnBuilder {
public:
    ColumnBuilder() { offsets_.push(0); }

    Output<char>& data() { return data_; }
    size_t rows() const { return offsets_.size() - 1; }
    void end_row() {
        check_column_bytes(data_.size());
        offsets_.push(static_cast<int32_t>(data_.size()));
    }
    void push(std::string_view row) {
        data_.append(row.data(), row.size());
        end_row();
    }
    nb::tuple release() { return nb::make_tuple(offsets_.release(), data_.release()); }

private:
    Output<int32_t> offsets_;
    Output<char> data_;
};
