// A hash of bytes that is the same in every process and on every machine.
#pragma once

#include "bytes.hpp"

inline uint64_t fold(uint64_t a, uint64_t b) {
    __uint128_t product = static_cast<__uint128_t>(a) * b;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

// The fractional digits of the square roots of 2, 3 and 5.
constexpr uint64_t salt_a = 0x6a09e667f3bcc909, salt_b = 0xbb67ae8584caa73b, salt_c = 0x3c6ef372fe94f82b;

inline uint64_t hash_bytes(std::string_view bytes) {
    const char* at = bytes.data();
    size_t size = bytes.size();
    uint64_t state = salt_c + size, first = 0, last = 0;
    if (size >= 8) {
        const char* end = at + size;
        for (; end - at > 16; at += 16) state += fold(load<uint64_t>(at) ^ salt_a, load<uint64_t>(at + 8) ^ state);
        first = load<uint64_t>(std::min(at, end - 8));
        last = load<uint64_t>(end - 8);
    } else if (size >= 4) {
        first = load<uint32_t>(at);
        last = load<uint32_t>(at + size - 4);
    } else if (size) {
        first = load<uint8_t>(at) | load<uint8_t>(at + size / 2) << 8 | load<uint8_t>(at + size - 1) << 16;
    }
    return fold(fold(first ^ salt_a, last ^ salt_b) ^ state, salt_b);
}
