// Reads a block replica's file and checks it against its checksum file, piece by piece, while the bytes are in cache.
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <vector>

#include "crc.hpp"
#include "simd.hpp"

namespace {

constexpr size_t header_size = 7;
constexpr size_t piece_size = 256 << 10;
constexpr size_t page_size = 4096;

void read_exactly(int file, void* into, size_t size, size_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file, static_cast<char*>(into) + done, size - done, offset + done);
        if (got == 0) throw std::runtime_error("the file is truncated");
        if (got < 0 && errno != EINTR) throw std::system_error(errno, std::generic_category());
        if (got > 0) done += got;
    }
}

// On AMD's Zen 3 the kernel copies four times more slowly to a place 1 to 31 bytes further into its page than the
// source. A large NumPy array starts at byte 16.
bool copies_slowly(const char* into, size_t offset) {
    return (reinterpret_cast<uintptr_t>(into) - offset - 1) % page_size < 31;
}

// Half a page away from the source, and so from such a place too.
char* scratch_for(size_t size, size_t offset) {
    thread_local std::vector<char> room;
    room.resize(std::max(room.size(), size + page_size));
    return room.data() + (offset + page_size / 2 - reinterpret_cast<uintptr_t>(room.data())) % page_size;
}

#if HAS_X86_PATHS
// Four chunks at a time, to hide the instruction's latency. Returns how many chunks it has passed.
X86_PATH size_t pass_chunks_sse(const char* data, size_t chunks, size_t chunk, const uint32_t* sums) {
    size_t done = 0;
    for (; done + 4 <= chunks; done += 4, data += 4 * chunk) {
        uint64_t crc[4] = {~0u, ~0u, ~0u, ~0u};
        for (size_t at = 0; at < chunk; at += 8) {
            for (int i = 0; i < 4; ++i) crc[i] = _mm_crc32_u64(crc[i], load<uint64_t>(data + i * chunk + at));
        }
        uint32_t wrong = 0;
        for (int i = 0; i < 4; ++i) wrong |= ~static_cast<uint32_t>(crc[i]) ^ __builtin_bswap32(sums[done + i]);
        if (wrong) break;
    }
    return done;
}
#endif

struct Replica {
    int data_file, sums_file;
    size_t length, chunk;
    bool castagnoli;
    std::vector<uint32_t> sums = {};

    // `offset` is the start of a chunk, and `size` runs to the end of one.
    void read_chunks(char* into, size_t size, size_t offset) {
        sums.resize((size + chunk - 1) / chunk);
        read_exactly(sums_file, sums.data(), 4 * sums.size(), header_size + 4 * (offset / chunk));
        read_exactly(data_file, into, size, offset);
        size_t next = 0;
#if HAS_X86_PATHS
        if (simd_enabled && castagnoli && chunk % 8 == 0) next = pass_chunks_sse(into, size / chunk, chunk, sums.data());
#endif
        for (; next < sums.size(); ++next) {
            size_t at = next * chunk;
            if ((castagnoli ? crc32c : crc32)(into + at, std::min(chunk, size - at)) != __builtin_bswap32(sums[next])) {
                throw std::runtime_error("the checksum fails at byte " + std::to_string(offset + at));
            }
        }
    }

    void read(char* into, size_t size, size_t offset) {
        const size_t piece = std::max(chunk, piece_size / chunk * chunk);
        const bool through_scratch = copies_slowly(into, offset);
        while (size) {
            size_t skip = offset % chunk, step = std::min(piece, size / chunk * chunk);
            if (skip || !step || through_scratch) {
                size_t whole = skip || !step ? std::min(chunk, length - (offset - skip)) : step;
                char* scratch = scratch_for(whole, offset - skip);
                read_chunks(scratch, whole, offset - skip);
                step = std::min(size, whole - skip);
                std::memcpy(into, scratch + skip, step);
            } else {
                read_chunks(into, step, offset);
            }
            into += step, offset += step, size -= step;
        }
    }
};

void read_verified(int data_file, int sums_file, size_t length, size_t chunk, bool castagnoli, size_t offset,
                   nb::handle buffer) {
    Borrowed into(buffer, PyBUF_WRITABLE);
    if (!chunk || offset + into.size() > length) throw std::out_of_range("the range lies outside the replica");
    nb::gil_scoped_release unlocked;
    Replica{data_file, sums_file, length, chunk, castagnoli}.read(into.data(), into.size(), offset);
}

}  // namespace

void bind_replica(nb::module_& module) { module.def("read_verified", read_verified); }
