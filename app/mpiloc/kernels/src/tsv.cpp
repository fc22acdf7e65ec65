// Joins columns into tab-separated lines.
#include <charconv>
#include <cmath>
#include <deque>
#include <vector>

#include "column.hpp"
#include "packed.hpp"

namespace {

// Writes each field with a tab after it. The items of a sequence are fields of their own.
struct Fields {
    Output<char> out;
    size_t count = 0;

    void bytes(std::string_view value) {
        out.append(value.data(), value.size());
        out.push('\t');
        ++count;
    }
    void text(std::string_view value) { bytes(value); }
    void none() { bytes(""); }
    void boolean(bool value) { bytes(value ? "true" : "false"); }
    void integer(__int128 value) {
        char* at = out.room(20);
        auto written = value < 0 ? std::to_chars(at, at + 20, static_cast<int64_t>(value))
                                 : std::to_chars(at, at + 20, static_cast<uint64_t>(value));
        out.advance(written.ptr - at);
        bytes("");
    }
    // As Python's repr.
    void real(double value) {
        if (std::isnan(value)) return bytes("nan");
        bool fixed = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
        char* at = out.room(40);
        char* end = std::to_chars(at, at + 40, value, fixed ? std::chars_format::fixed : std::chars_format::scientific).ptr;
        out.advance(end - at);
        bytes(fixed && std::find(at, end, '.') == end ? ".0" : "");
    }
    size_t open() { return count; }
    void close(size_t before, bool) {
        if (count == before) none();
    }
};

enum Content { verbatim, integers, reals, packed };

// Each field is a pair: its content, and its column.
Memory format_tsv(nb::list described) {
    std::deque<Column> columns;
    std::vector<int> contents;
    for (nb::handle field : described) {
        contents.push_back(nb::cast<int>(field[0]));
        columns.emplace_back(field[1]);
    }
    Fields fields;
    {
        nb::gil_scoped_release unlocked;
        for (size_t row = 0; !columns.empty() && row < columns.front().rows(); ++row) {
            for (size_t i = 0; i < columns.size(); ++i) {
                std::string_view value = columns[i][row];
                switch (contents[i]) {
                    case integers: fields.integer(load<int64_t>(value.data())); break;
                    case reals: fields.real(load<double>(value.data())); break;
                    case packed: visit_packed(value, fields); break;
                    default: fields.bytes(value);
                }
            }
            fields.out.data()[fields.out.size() - 1] = '\n';
        }
        size_t separators = 0;
        for (char byte : std::span(fields.out.data(), fields.out.size())) {
            separators += (byte == '\t') | (byte == '\n') | (byte == '\r');
        }
        if (separators != fields.count) throw std::invalid_argument("a field holds a tab or a line break");
    }
    return fields.out.release();
}

}  // namespace

void bind_tsv(nb::module_& module) { module.def("format_tsv", format_tsv); }
