// Cuts text into words and lines.
#include "column.hpp"
#include "lines.hpp"
#include "simd.hpp"

namespace {

// Bit i says whether byte i of 64 is ASCII white space: 9 to 13, or 32.
struct PortableSpaces {
    static uint64_t of(const char* bytes) {
        uint8_t flags[64];
        for (int i = 0; i < 64; ++i) flags[i] = (bytes[i] == ' ') | (static_cast<uint8_t>(bytes[i] - 9) < 5);
        return bits_of(flags);
    }
};

#if HAS_X86_PATHS
struct Avx2Spaces {
    X86_PATH static uint64_t of(const char* bytes) {
        // Each white-space byte stands at the place of its own low four bits, so only those look themselves up.
        const __m256i table =
            _mm256_broadcastsi128_si256(_mm_setr_epi8(' ', 0, 0, 0, 0, 0, 0, 0, 0, 9, 10, 11, 12, 13, 0, 0));
        uint64_t mask = 0;
        for (int half = 0; half < 64; half += 32) {
            __m256i chunk = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes + half));
            uint32_t bits = _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_shuffle_epi8(table, chunk), chunk));
            mask |= uint64_t{bits} << half;
        }
        return mask;
    }
};
#endif

// Writes the places of the set bits, and some rubbish after them: a table gives each byte's eight at once.
inline size_t list_bits(uint64_t bits, uint32_t base, uint32_t* out) {
    using Places = uint32_t __attribute__((vector_size(32)));
    alignas(Places) static constexpr auto places_in_byte = [] {
        std::array<std::array<uint32_t, 8>, 256> made{};
        for (uint32_t byte = 0; byte < 256; ++byte) {
            for (uint32_t rest = byte, i = 0; rest; rest &= rest - 1) made[byte][i++] = std::countr_zero(rest);
        }
        return made;
    }();
    size_t count = 0;
    Places first = Places{} + base, places;
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i, bits >>= 8, first += 8) {
        std::memcpy(&places, &places_in_byte[bits & 255], sizeof places);
        places += first;
        std::memcpy(out + count, &places, sizeof places);
        count += std::popcount(bits & 255);
    }
    return count;
}

template <typename Spaces>
void find_words(const Column& text, Output<View>& words) {
    constexpr size_t stride = 4096;  // the edges of one stride stay in the first-level cache
    uint32_t edges[stride + 72];
    const char* data = text.data();
    const size_t size = text.data_size();
    for (size_t row = 0; row < text.rows(); ++row) {
        size_t at = text[row].data() - data, end = at + text[row].size(), count = 0;
        uint64_t after_space = 1;
        // Runs one block past a row that fills its last block, so that padding ends the last word.
        while (at <= end) {
            for (size_t stop = at + stride; at < stop && at <= end; at += 64) {
                const char* block = data + at;
                char padded[64];
                if (end - at < 64) {
                    std::memset(padded, ' ', 64);
                    block = static_cast<char*>(std::memcpy(padded, block, end - at));
                }
                uint64_t spaces = Spaces::of(block);
                count += list_bits(spaces ^ (spaces << 1 | after_space), at, edges + count);
                after_space = spaces >> 63;
            }
            View* out = words.room(count / 2);
            for (size_t i = 0; i + 1 < count; i += 2) View::make(out++, data, size, edges[i], edges[i + 1] - edges[i]);
            words.advance(count / 2);
            if (count % 2) edges[0] = edges[count - 1];
            count %= 2;
        }
    }
}

#if HAS_X86_PATHS
X86_PATH void find_words_avx2(const Column& text, Output<View>& words) { find_words<Avx2Spaces>(text, words); }
#endif

Memory split_words(nb::handle parts) {
    Column text(parts);
    Output<View> words;
    {
        nb::gil_scoped_release unlocked;
        words.room(text.data_size() / 4);
        auto find = find_words<PortableSpaces>;
#if HAS_X86_PATHS
        if (simd_enabled) find = find_words_avx2;
#endif
        find(text, words);
    }
    return words.release();
}

nb::tuple split_lines(nb::handle buffer) {
    Borrowed text(buffer);
    ColumnBuilder lines;
    {
        nb::gil_scoped_release unlocked;
        lines.data().room(text.size());
        for (Lines source({text.data(), text.size()}); source.more();) lines.push(source.next());
    }
    return lines.release();
}

nb::tuple split_at(nb::handle buffer, nb::bytes delimiter_bytes) {
    Borrowed text(buffer);
    const std::string_view delimiter(delimiter_bytes.c_str(), delimiter_bytes.size());
    if (delimiter.empty()) throw std::invalid_argument("a delimiter cannot be empty");
    ColumnBuilder records;
    {
        nb::gil_scoped_release unlocked;
        records.data().room(text.size());
        for (std::string_view rest(text.data(), text.size()); !rest.empty();) {
            const std::string_view record = rest.substr(0, rest.find(delimiter));
            records.push(record);
            rest.remove_prefix(std::min(rest.size(), record.size() + delimiter.size()));
        }
    }
    return records.release();
}

nb::tuple first_fields(nb::handle parts) {
    Column lines(parts);
    ColumnBuilder fields;
    {
        nb::gil_scoped_release unlocked;
        for (size_t row = 0; row < lines.rows(); ++row) fields.push(lines[row].substr(0, lines[row].find('\t')));
    }
    return fields.release();
}

bool has_carriage_return(nb::handle buffer) {
    Borrowed text(buffer);
    return std::memchr(text.data(), '\r', text.size());
}

nb::object join_lines(nb::handle parts) {
    Column lines(parts);
    size_t size = lines.rows();
    for (size_t row = 0; row < lines.rows(); ++row) size += lines[row].size();
    nb::object text = nb::steal(PyBytes_FromStringAndSize(nullptr, size));
    if (!text.is_valid()) throw nb::python_error();
    char* out = PyBytes_AS_STRING(text.ptr());
    for (size_t row = 0; row < lines.rows(); ++row) {
        out = std::ranges::copy(lines[row], out).out;
        *out++ = '\n';
    }
    return text;
}

}  // namespace

void bind_text(nb::module_& module) {
    module.def("split_words", split_words);
    module.def("split_lines", split_lines);
    module.def("split_at", split_at);
    module.def("first_fields", first_fields);
    module.def("has_carriage_return", has_carriage_return);
    module.def("join_lines", join_lines);
}
