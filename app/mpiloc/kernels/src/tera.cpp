// The records of Hadoop's TeraGen, and their checksum.
#include "crc.hpp"

namespace {

using Wide = __uint128_t;

constexpr size_t record_bytes = 100;
constexpr Wide multiplier = Wide{0x2360ed051fc65da4} << 64 | 0x4385df649fccf645;
constexpr Wide increment = Wide{0x4a696d4772617952} << 64 | 0x4950202020202001;
constexpr char hex[] = "0123456789ABCDEF";

// Doubling a step of the generator gives another of the same form, so any state is 64 doublings away at most.
Wide state_after(uint64_t steps) {
    Wide state = 0;
    for (Wide a = multiplier, c = increment; steps; steps >>= 1, c *= a + 1, a *= a) {
        if (steps & 1) state = a * state + c;
    }
    return state;
}

Memory tera_records(uint64_t first, size_t count) {
    Output<char> records;
    {
        nb::gil_scoped_release unlocked;
        char* at = records.room(count * record_bytes);
        Wide state = state_after(first);
        for (uint64_t row = first; row < first + count; ++row, at += record_bytes) {
            state = multiplier * state + increment;
            for (int i = 0; i < 10; ++i) at[i] = static_cast<char>(state >> (120 - 8 * i));
            std::memcpy(at + 10, "\x00\x11" "0000000000000000", 18);
            for (int i = 0; i < 16; ++i) at[28 + i] = hex[row >> (60 - 4 * i) & 15];
            std::memcpy(at + 44, "\x88\x99\xaa\xbb", 4);
            for (int i = 0; i < 12; ++i) std::memset(at + 48 + 4 * i, hex[static_cast<uint64_t>(state) >> (44 - 4 * i) & 15], 4);
            std::memcpy(at + 96, "\xcc\xdd\xee\xff", 4);
        }
        records.advance(count * record_bytes);
    }
    return records.release();
}

// The sum of the records' CRC-32, and how many of them bear TeraGen's marks.
nb::tuple tera_checksum(nb::handle buffer) {
    Borrowed records(buffer);
    uint64_t sum = 0, marked = 0;
    {
        nb::gil_scoped_release unlocked;
        for (size_t offset = 0; offset + record_bytes <= records.size(); offset += record_bytes) {
            const char* at = records.data() + offset;
            sum += crc32(at, record_bytes);
            marked += load<uint32_t>(at + 44) == 0xbbaa9988 && load<uint32_t>(at + 96) == 0xffeeddcc;
        }
    }
    return nb::make_tuple(sum, marked);
}

}  // namespace

void bind_tera(nb::module_& module) {
    module.def("tera_records", tera_records);
    module.def("tera_checksum", tera_checksum);
}
