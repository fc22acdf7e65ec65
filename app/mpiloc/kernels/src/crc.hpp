// The two checksums that HDFS uses.
#pragma once

#include <array>

#include "bytes.hpp"

// Eight bytes a step, through eight tables.
template <uint32_t polynomial>
uint32_t portable_crc(const char* data, size_t size) {
    static constexpr auto tables = [] {
        std::array<std::array<uint32_t, 256>, 8> made{};
        for (uint32_t byte = 0; byte < 256; ++byte) {
            uint32_t crc = byte;
            for (auto& table : made) {
                for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? polynomial : 0);
                table[byte] = crc;
            }
        }
        return made;
    }();
    uint32_t crc = ~0u;
    for (; size >= 8; data += 8, size -= 8) {
        uint64_t word = load<uint64_t>(data) ^ crc;
        crc = 0;
        for (int i = 0; i < 8; ++i) crc ^= tables[7 - i][word >> 8 * i & 255];
    }
    for (; size; ++data, --size) crc = crc >> 8 ^ tables[0][(crc ^ *data) & 255];
    return ~crc;
}

inline constexpr auto crc32 = portable_crc<0xedb88320>;
inline constexpr auto crc32c = portable_crc<0x82f63b78>;
