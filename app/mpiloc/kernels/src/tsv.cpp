// Joins columns into tab-separated lines.
#include <charconv>
#include <deque>
#include <vector>

#include "column.hpp"

namespace {

// Each field is a pair: whether it holds 64-bit integers, and its column.
Memory format_tsv(nb::list fields) {
    std::deque<Column> columns;
    std::vector<char> is_integer;
    for (nb::handle field : fields) {
        is_integer.push_back(nb::cast<bool>(field[0]));
        columns.emplace_back(field[1]);
    }
    Output<char> text;
    {
        nb::gil_scoped_release unlocked;
        for (size_t row = 0; row < columns.front().rows(); ++row) {
            for (size_t i = 0; i < columns.size(); ++i) {
                std::string_view bytes = columns[i][row];
                if (is_integer[i]) {
                    char* out = text.room(20);
                    text.advance(std::to_chars(out, out + 20, load<int64_t>(bytes.data())).ptr - out);
                } else {
                    text.append(bytes.data(), bytes.size());
                }
                text.push(i + 1 < columns.size() ? '\t' : '\n');
            }
        }
        size_t separators = 0;
        for (char byte : std::span(text.data(), text.size())) separators += (byte == '\t') | (byte == '\n');
        if (separators != columns.size() * columns.front().rows()) {
            throw std::invalid_argument("a field holds a tab or a line feed");
        }
    }
    return text.release();
}

}  // namespace

void bind_tsv(nb::module_& module) { module.def("format_tsv", format_tsv); }
