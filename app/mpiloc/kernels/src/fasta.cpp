// Cuts FASTA into records.
#include <string>

#include "column.hpp"
#include "lines.hpp"

namespace {

bool is_letter(char byte) { return static_cast<uint8_t>((byte | 32) - 'a') < 26; }

bool all_letters(std::string_view bytes) {
    uint8_t others = 0;
    for (char byte : bytes) others |= !is_letter(byte);
    return !others;
}

std::string_view trimmed(std::string_view bytes) {
    bytes.remove_prefix(std::min(bytes.size(), bytes.find_first_not_of(" \t")));
    return bytes.substr(0, bytes.find_last_not_of(" \t") + 1);
}

// Drops the spaces and position numbers of a sequence pasted from GenBank. Gives the first byte that cannot stand.
const char* append_residues(Output<char>& out, std::string_view line) {
    for (const char& byte : line) {
        if (is_letter(byte) || byte == '*' || byte == '-' || byte == '.') {
            out.push(byte);
        } else if (byte != ' ' && (byte < '\t' || byte > '\r') && (byte < '0' || byte > '9')) {
            return &byte;
        }
    }
    return nullptr;
}

// Gives ids, descriptions, sequences, and the offset of the first byte that is not FASTA, or -1.
nb::tuple split_fasta(nb::handle buffer) {
    Borrowed text(buffer);
    ColumnBuilder ids, descriptions, sequences;
    const char* fault = nullptr;
    {
        nb::gil_scoped_release unlocked;
        sequences.data().room(text.size());
        for (Lines lines({text.data(), text.size()}); !fault && lines.more();) {
            std::string_view line = lines.next();
            if (ids.rows() && all_letters(line)) {
                sequences.data().append(line.data(), line.size());
            } else if (line.starts_with('>')) {
                if (ids.rows()) sequences.end_row();
                std::string_view header = trimmed(line.substr(1));
                auto id_end = std::find_if(header.begin(), header.end(), [](char at) { return at == ' ' || at == '\t'; });
                ids.push({header.begin(), id_end});
                descriptions.push(trimmed({id_end, header.end()}));
            } else if (!line.starts_with(';') && !trimmed(line).empty()) {
                fault = ids.rows() ? append_residues(sequences.data(), line) : line.data();
            }
        }
        if (ids.rows()) sequences.end_row();
    }
    return nb::make_tuple(ids.release(), descriptions.release(), sequences.release(), fault ? fault - text.data() : -1);
}

}  // namespace

void bind_fasta(nb::module_& module) { module.def("split_fasta", split_fasta); }
