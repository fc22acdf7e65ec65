// The choice, made at run time, between the portable loops and those for AVX2.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#define HAS_X86_PATHS 1
#define X86_PATH __attribute__((target("avx2,bmi,bmi2,popcnt,sse4.2"), flatten))
#endif

inline bool simd_supported() {
#if HAS_X86_PATHS
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
#else
    return false;
#endif
}

inline bool simd_enabled = simd_supported();
