// Zeroed memory straight from the system: in huge pages where it offers them, and given back at once when dropped.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstring>
#include <new>
#include <utility>

class Pages {
public:
    explicit Pages(size_t size) : mapped_(size < huge ? size : size + huge) {
        start_ = mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (start_ == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
        if (size >= huge) madvise(data(), size, MADV_HUGEPAGE);
#endif
    }
    Pages(Pages&& other) noexcept : mapped_(other.mapped_), start_(std::exchange(other.start_, nullptr)) {}
    Pages& operator=(Pages&& other) noexcept {
        std::swap(mapped_, other.mapped_);
        std::swap(start_, other.start_);
        return *this;
    }
    ~Pages() {
        if (start_) munmap(start_, mapped_);
    }

    void* data() const {
        auto address = reinterpret_cast<uintptr_t>(start_);
        return mapped_ < huge ? start_ : reinterpret_cast<void*>((address + huge - 1) / huge * huge);
    }

    // Give back the whole huge pages of a range that will not be read again.
    void release(size_t start, size_t end) const {
        start -= start % huge, end -= end % huge;
        if (start < end) madvise(static_cast<char*>(data()) + start, end - start, MADV_DONTNEED);
    }

    // Keep the first `size` bytes, which are a power of two. Where it can, it moves their pages and copies nothing.
    void grow(size_t size, size_t new_size) {
        Pages other = std::exchange(*this, Pages(new_size));
#ifdef MREMAP_FIXED
        if (size >= huge && mremap(other.data(), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, data()) != MAP_FAILED) {
            // Only the margins are left to give back: another thread may map the hole at any moment.
            char *start = static_cast<char*>(other.start_), *moved = static_cast<char*>(other.data());
            munmap(start, moved - start);
            munmap(moved + size, start + other.mapped_ - moved - size);
            other.start_ = nullptr;
            return;
        }
#endif
        std::memcpy(data(), other.data(), size);
    }

private:
    static constexpr size_t huge = 2 << 20;
    size_t mapped_;
    void* start_;
};
