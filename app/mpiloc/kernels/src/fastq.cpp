// Cuts FASTQ into reads of four lines each.
#include "column.hpp"
#include "lines.hpp"

namespace {

// fastq.py has a message for each.
enum Fault { none, no_header, cut_short, no_sequence, no_separator, unequal_lengths };

struct Reads {
    ColumnBuilder ids, descriptions, sequences, qualities;

    Fault add(std::string_view header, Lines& lines) {
        if (!header.starts_with('@')) return no_header;
        if (!lines.more()) return cut_short;
        const std::string_view sequence = trimmed(lines.next());
        // Or else the place where a split begins could be taken for another.
        if (sequence.starts_with('+') || sequence.starts_with('@')) return no_sequence;
        if (!lines.more()) return cut_short;
        if (!lines.next().starts_with('+')) return no_separator;
        // An empty read's last line is blank, and editors drop those.
        const std::string_view quality = !sequence.empty() && lines.more() ? trimmed(lines.next()) : sequence.substr(0, 0);
        if (quality.size() != sequence.size()) return quality.size() < sequence.size() ? cut_short : unequal_lengths;
        const auto [id, description] = first_word_and_rest(header.substr(1));
        ids.push(id);
        descriptions.push(description);
        sequences.push(sequence);
        qualities.push(quality);
        return none;
    }
};

// Gives the four columns, the first fault, and the offset of the read that has it.
nb::tuple split_fastq(nb::handle buffer) {
    Borrowed text(buffer);
    Reads reads;
    Fault fault = none;
    size_t offset = 0;
    {
        nb::gil_scoped_release unlocked;
        reads.sequences.data().room(text.size() / 2);
        reads.qualities.data().room(text.size() / 2);
        for (Lines lines({text.data(), text.size()}); !fault && lines.more();) {
            const std::string_view header = lines.next();
            offset = header.data() - text.data();
            if (!trimmed(header).empty()) fault = reads.add(header, lines);
        }
    }
    return nb::make_tuple(reads.ids.release(), reads.descriptions.release(), reads.sequences.release(),
                          reads.qualities.release(), static_cast<int>(fault), offset);
}

}  // namespace

void bind_fastq(nb::module_& module) { module.def("split_fastq", split_fastq); }
