// Cuts FASTA into records.
#include <string>

#include "column.hpp"
#include "lines.hpp"
#include "simd.hpp"

namespace {

bool is_letter(char byte) { return static_cast<uint8_t>((byte | 32) - 'a') < 26; }

bool all_letters(std::string_view bytes) {
    uint8_t others = 0;
    for (char byte : bytes) others |= !is_letter(byte);
    return !others;
}

#if HAS_X86_PATHS
// Copies 64 bytes, and gives the number of letters with which they begin.
X86_PATH inline size_t copy_and_count_letters(const char* from, char* to) {
    uint64_t letters = 0;
    for (int half : {0, 32}) {
        __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + half));
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + half), bytes);
        // The comparison is signed, so 'a' is moved to the least value.
        __m256i moved = _mm256_add_epi8(_mm256_or_si256(bytes, _mm256_set1_epi8(32)), _mm256_set1_epi8(128 - 'a'));
        uint32_t found = _mm256_movemask_epi8(_mm256_cmpgt_epi8(_mm256_set1_epi8(-128 + 26), moved));
        letters |= uint64_t{found} << half;
    }
    return std::countr_one(letters);
}

// Appends the leading lines that hold only letters, and gives the bytes that they took. It stops short of the text's end.
X86_PATH size_t append_plain_lines(Output<char>& out, std::string_view text) {
    char* residues = out.room(text.size());
    size_t at = 0, count = 0, taken = 0, kept = 0;
    while (at + 64 <= text.size()) {
        const size_t run = copy_and_count_letters(text.data() + at, residues + count);
        at += run, count += run;
        if (run == 64) continue;
        if (text[at] != '\n' && text[at] != '\r') break;
        taken = ++at, kept = count;
        // Most lines are as long as the one before. Stepping by that guess, the processor need not wait for each count.
        while (at + 64 <= text.size() && text[at + run] == '\n' &&
               copy_and_count_letters(text.data() + at, residues + count) >= run) {
            taken = at += run + 1, kept = count += run;
        }
    }
    out.advance(kept);
    return taken;
}
#endif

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
#if HAS_X86_PATHS
            if (simd_enabled && ids.rows()) lines.skip(append_plain_lines(sequences.data(), lines.rest()));
#endif
            std::string_view line = lines.next();
            if (line.starts_with('>')) {
                if (ids.rows()) sequences.end_row();
                const auto [id, description] = first_word_and_rest(line.substr(1));
                ids.push(id);
                descriptions.push(description);
            } else if (ids.rows() && all_letters(line)) {
                sequences.data().append(line.data(), line.size());
            } else if (!line.starts_with(';') && (ids.rows() || !line.starts_with('#')) && !trimmed(line).empty()) {
                fault = ids.rows() ? append_residues(sequences.data(), line) : line.data();
            }
        }
        if (ids.rows()) sequences.end_row();
    }
    return nb::make_tuple(ids.release(), descriptions.release(), sequences.release(), fault ? fault - text.data() : -1);
}

}  // namespace

void bind_fasta(nb::module_& module) { module.def("split_fasta", split_fasta); }
