// Joins columns into lines: TSV, CSV or plain text.
#include <charconv>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "column.hpp"
#include "packed.hpp"

namespace {

// What becomes of a field that holds a separator or a line break.
enum class Clash { refuse, quote, keep };

bool is_padded(std::string_view value) { return value.starts_with(' ') || value.ends_with(' '); }

// Writes each field with a separator after it. The items of a sequence are fields of their own.
struct Fields {
    std::string separator;
    Clash clash;
    std::string null;
    Output<char> out{};
    size_t count = 0;

    void bare(std::string_view value) {
        out.append(value.data(), value.size());
        end_field();
    }
    void end_field() {
        separator.size() == 1 ? out.push(separator[0]) : out.append(separator.data(), separator.size());
        ++count;
    }
    // Text that is empty, or the word for a null, is quoted, to tell it from a null. So is text with a space at
    // an end, which a reader could take for padding.
    void bytes(std::string_view value) {
        auto clashes = [&](char byte) { return byte == '"' || byte == '\n' || byte == '\r' || separator.find(byte) != separator.npos; };
        if (clash != Clash::quote || (!value.empty() && value != null && !is_padded(value) && std::ranges::none_of(value, clashes))) return bare(value);
        out.push('"');
        for (char byte : value) {
            if (byte == '"') out.push('"');
            out.push(byte);
        }
        bare("\"");
    }
    void text(std::string_view value) { bytes(value); }
    void none() { bare(null); }
    void boolean(bool value) { bare(value ? "true" : "false"); }
    void integer(__int128 value) {
        char* at = out.room(20);
        auto written = value < 0 ? std::to_chars(at, at + 20, static_cast<int64_t>(value))
                                 : std::to_chars(at, at + 20, static_cast<uint64_t>(value));
        out.advance(written.ptr - at);
        end_field();
    }
    // As Python's repr.
    void real(double value) {
        if (std::isnan(value)) return bare("nan");
        bool fixed = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
        char* at = out.room(40);
        char* end = std::to_chars(at, at + 40, value, fixed ? std::chars_format::fixed : std::chars_format::scientific).ptr;
        out.advance(end - at);
        bare(fixed && std::find(at, end, '.') == end ? ".0" : "");
    }
    size_t open() { return count; }
    void close(size_t before, Tag tag) {
        if (tag == dict_tag || tag == object_tag) throw nb::type_error("only Python can turn this value into text");
        if (count == before) none();
    }

    void end_line(size_t start) {
        out.retreat(separator.size());
        // Readers of CSV skip an empty line.
        if (clash == Clash::quote && out.size() == start) out.append("\"\"", 2);
        out.push('\n');
    }
};

enum Content { verbatim, integers, reals, packed };

struct Input {
    Content content;
    NullableColumn column;

    explicit Input(nb::handle parts) : content(static_cast<Content>(nb::cast<int>(parts[0]))), column(parts[1]) {}
};

// The bytes that would end a field.
size_t count_marks(std::string_view text, char separator) {
    size_t count = 0;
    // A sum of one byte lets the compiler compare a whole vector at once.
    for (size_t start = 0, step = 240; start < text.size(); start += step) {
        uint8_t some = 0;
        for (char byte : text.substr(start, step)) some += (byte == separator) | (byte == '\n') | (byte == '\r');
        count += some;
    }
    return count;
}

// Each field is a pair: its content, and its column.
__attribute__((flatten)) Memory format_lines(nb::list described, nb::bytes separator, int clash, nb::bytes null) {
    std::vector<std::unique_ptr<Input>> inputs;
    for (nb::handle field : described) inputs.push_back(std::make_unique<Input>(field));
    const size_t rows = inputs.empty() ? 0 : inputs.front()->column.rows();
    Fields fields{{separator.c_str(), separator.size()}, static_cast<Clash>(clash), {null.c_str(), null.size()}};
    {
        nb::gil_scoped_release unlocked;
        for (size_t row = 0; row < rows; ++row) {
            const size_t start = fields.out.size();
            for (const auto& input : inputs) {
                const auto& [content, column] = *input;
                if (!column.is_valid(row)) {
                    fields.none();
                    continue;
                }
                std::string_view value = column[row];
                switch (content) {
                    case integers: fields.integer(load<int64_t>(value.data())); break;
                    case reals: fields.real(load<double>(value.data())); break;
                    case packed: visit_packed(value, fields); break;
                    case verbatim: fields.bytes(value);
                }
            }
            fields.end_line(start);
        }
        if (fields.clash == Clash::refuse) {
            const char mark = fields.separator[0];
            if (count_marks({fields.out.data(), fields.out.size()}, mark) != fields.count) {
                throw std::invalid_argument(std::string("a field holds ") + (mark == '\t' ? "a tab" : "the separator") + " or a line break");
            }
        }
    }
    return fields.out.release();
}

}  // namespace

void bind_delimited(nb::module_& module) { module.def("format_lines", format_lines); }
