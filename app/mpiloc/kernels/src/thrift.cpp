// Finds the fields of a struct in Thrift's compact protocol, in which Parquet keeps its footer and its pages' headers.
#include "bytes.hpp"

namespace {

enum Type { stop, true_value, false_value, byte, i16, i32, i64, real, binary, list, set, map, structure, uuid };

// Parquet's own structs are a few levels deep.
constexpr int deepest = 64;

class Cursor {
public:
    Cursor(const Borrowed& data, size_t offset) : data_(data.as<uint8_t>()) { skip_bytes(offset); }

    size_t offset() const { return offset_; }

    // Calls `visit` with each field's id, the offset of its value, and that value if it is an integer.
    void read_struct(int depth, auto visit) {
        int64_t id = 0;
        while (uint8_t header = next_byte()) {
            id = header >> 4 ? id + (header >> 4) : static_cast<int16_t>(signed_varint());
            const size_t start = offset_;
            const int type = header & 15;
            // A field's header holds a boolean's value too.
            const int64_t value = type == true_value || type == false_value ? 0 : read_value(type, depth);
            visit(id, start, value);
        }
    }

    // Calls `visit` before each item.
    void read_list(int depth, auto visit) {
        const uint8_t header = next_byte();
        for (uint64_t items = header >> 4 == 15 ? varint() : header >> 4; items; --items) {
            visit();
            read_value(header & 15, depth);
        }
    }

private:
    int64_t read_value(int type, int depth) {
        if (depth > deepest) throw std::invalid_argument("its Thrift is nested too deeply");
        switch (type) {
            case i16: case i32: case i64: return signed_varint();
            case true_value: case false_value: case byte: skip_bytes(1); break;
            case real: skip_bytes(8); break;
            case uuid: skip_bytes(16); break;
            case binary: skip_bytes(varint()); break;
            case list: case set: read_list(depth + 1, [] {}); break;
            case map: skip_map(depth + 1); break;
            case structure: read_struct(depth + 1, [](int64_t, size_t, int64_t) {}); break;
            default: throw std::invalid_argument("its Thrift has a value of no known type");
        }
        return 0;
    }

    void skip_map(int depth) {
        uint64_t entries = varint();
        const uint8_t types = entries ? next_byte() : 0;
        for (; entries; --entries) {
            read_value(types >> 4, depth);
            read_value(types & 15, depth);
        }
    }

    void skip_bytes(uint64_t count) {
        if (count > data_.size() - offset_) throw std::invalid_argument("its Thrift is cut short");
        offset_ += count;
    }

    uint8_t next_byte() {
        skip_bytes(1);
        return data_[offset_ - 1];
    }

    uint64_t varint() {
        uint64_t value = 0;
        for (int shift = 0; shift < 64; shift += 7) {
            const uint8_t part = next_byte();
            value |= uint64_t{part & 127u} << shift;
            if (part < 128) return value;
        }
        throw std::invalid_argument("its Thrift has an endless integer");
    }

    int64_t signed_varint() {
        const uint64_t zigzag = varint();
        return static_cast<int64_t>(zigzag >> 1 ^ -(zigzag & 1));
    }

    std::span<const uint8_t> data_;
    size_t offset_ = 0;
};

nb::tuple thrift_struct(nb::handle buffer, size_t offset) {
    Borrowed data(buffer);
    Cursor cursor(data, offset);
    nb::dict fields;
    cursor.read_struct(0, [&](int64_t id, size_t start, int64_t value) {
        fields[nb::int_(id)] = nb::make_tuple(start, cursor.offset(), value);
    });
    return nb::make_tuple(fields, cursor.offset());
}

nb::list thrift_list(nb::handle buffer, size_t offset) {
    Borrowed data(buffer);
    Cursor cursor(data, offset);
    nb::list edges;
    cursor.read_list(0, [&] { edges.append(cursor.offset()); });
    edges.append(cursor.offset());
    return edges;
}

}  // namespace

void bind_thrift(nb::module_& module) {
    module.def("thrift_struct", thrift_struct);
    module.def("thrift_list", thrift_list);
}
