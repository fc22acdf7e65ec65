// Memory as it crosses between Python and the kernels.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <span>
#include <stdexcept>
#include <string_view>
#include <type_traits>

namespace nb = nanobind;

static_assert(std::endian::native == std::endian::little, "the kernels assume a little-endian machine");

template <typename T>
inline T load(const void* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <typename T>
inline void put(void* to, T value) {
    std::memcpy(to, &value, sizeof value);
}

// Calls `body` with the width, as a constant if it is among the common ones. Copying, hashing or comparing so many bytes
// then takes a few instructions, with no call and no branch.
template <size_t... common>
inline void with_width(size_t width, auto body) {
    if (!((width == common && (body(std::integral_constant<size_t, common>{}), true)) || ...)) body(width);
}

// Packs 64 flags, each 0 or 1.
inline uint64_t bits_of(const uint8_t* flags) {
    uint64_t bits = 0;
    for (int i = 0; i < 64; i += 8) bits |= (load<uint64_t>(flags + i) * 0x0102040810204080 >> 56) << i;
    return bits;
}

// Into the second-level cache, which can wait for several times as many lines at once as the first.
inline void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

// Pins a Python buffer for the length of a call. None stands for an empty one. Create and drop it under the GIL.
class Borrowed {
public:
    explicit Borrowed(nb::handle object, int flags = PyBUF_SIMPLE) {
        if (!object.is_none() && PyObject_GetBuffer(object.ptr(), &view_, flags) != 0) throw nb::python_error();
    }
    Borrowed(const Borrowed&) = delete;
    ~Borrowed() { PyBuffer_Release(&view_); }

    char* data() const { return view_.buf ? static_cast<char*>(view_.buf) : const_cast<char*>(""); }
    size_t size() const { return static_cast<size_t>(view_.len); }

    template <typename T>
    std::span<const T> as() const {
        return {static_cast<const T*>(view_.buf), size() / sizeof(T)};
    }

private:
    Py_buffer view_{};
};

using Memory = nb::ndarray<nb::memview, uint8_t, nb::ndim<1>>;

// A growing array that Python can take over without a copy. Unlike std::vector it leaves new room untouched.
template <typename T>
class Output {
public:
    Output() { room(16); }
    Output(const Output&) = delete;
    ~Output() { std::free(data_); }

    // Where the next `count` items may be written; `advance` then keeps them.
    T* room(size_t count) {
        if (size_ + count > capacity_) {
            size_t capacity = std::max(size_ + count, capacity_ * 2);
            void* moved = std::realloc(data_, capacity * sizeof(T));
            if (!moved) throw std::bad_alloc();
            data_ = static_cast<T*>(moved);
            capacity_ = capacity;
        }
        return data_ + size_;
    }
    void advance(size_t count) { size_ += count; }
    void retreat(size_t count) { size_ -= count; }
    void push(T item) {
        *room(1) = item;
        ++size_;
    }
    void append(const T* items, size_t count) {
        std::memcpy(room(count), items, count * sizeof(T));
        size_ += count;
    }
    T* data() { return data_; }
    size_t size() const { return size_; }

    Memory release() {
        nb::capsule owner(data_, [](void* memory) noexcept { std::free(memory); });
        return Memory(std::exchange(data_, nullptr), {size_ * sizeof(T)}, owner);
    }

private:
    T* data_ = nullptr;
    size_t size_ = 0;
    size_t capacity_ = 0;
};
