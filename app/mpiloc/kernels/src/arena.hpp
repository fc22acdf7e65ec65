// Room for byte strings that stay where they are until all are dropped.
#pragma once

#include <algorithm>
#include <vector>

#include "pages.hpp"

class Arena {
public:
    size_t bytes() const { return bytes_; }

    char* allocate(size_t size) {
        if (size > free_bytes_) {
            free_bytes_ = std::max(size, std::clamp<size_t>(bytes_, 64 << 10, 2 << 20));
            free_ = static_cast<char*>(chunks_.emplace_back(free_bytes_).data());
            bytes_ += free_bytes_;
        }
        free_bytes_ -= size;
        return std::exchange(free_, free_ + size);
    }

private:
    std::vector<Pages> chunks_;
    size_t bytes_ = 0;
    char* free_ = nullptr;
    size_t free_bytes_ = 0;
};
