// The bytes that one process holds of a file that is being written.
//
// Each byte lies at its own offset in a sparse local file, and has a bit in a second one. Its latest value is
//
//     if its bit is set                  in the local file
//     else if it was streamed to a part  in that part; while the part is readable only here, in the local file
//     else                               not here: it has not been written
//
// So rewriting takes no more room, and memory goes by the number of parts alone. Every method may be called from any
// thread, and throws std::system_error if the local disk fails.
#pragma once

#include <mutex>

#include "extents.hpp"
#include "intervals.hpp"

class Overlay {
public:
    struct Part {
        int64_t start;
        // Bytes of it have been rewritten or cut off, so it cannot be part of the file as it is.
        bool changed = false;
    };

    Overlay(int data_file, int mark_file);
    Overlay(const Overlay&) = delete;
    ~Overlay();

    void put(Extents extents, const char* packed);
    // Appends the layout that kernels/store.py decodes as `Held`.
    void get(int64_t offset, int64_t length, Output<char>& out);
    void truncate(int64_t size);
    int64_t end();

    // Parts are numbered from 0, and only the latest is added to. With `readable`, its bytes stay here until `release_part`.
    void begin_part(int64_t start, bool readable);
    // The bytes go on to the part.
    void stream(int64_t offset, std::span<const char> data);
    // Copies the local file's bytes. With `for_part`, they have been put, and go on to the part.
    void copy(int64_t offset, std::span<char> into, bool for_part);
    // The part can be read where it went: frees its room here.
    void release_part();
    std::vector<Part> parts();
    // For each range that still counts of a part: the part's number.
    std::vector<Interval> streamed();
    // The start and the end of each run of set bits in the range.
    std::vector<int64_t> written(int64_t start, int64_t end);

private:
    void put_run(Extents run, const char* packed);
    void add_to_part(int64_t start, int64_t end);
    void change_parts(int64_t start, int64_t end);
    void clear_marks(int64_t start, int64_t end);
    std::vector<uint8_t> read_marks(int64_t start, int64_t end) const;

    std::mutex mutex_;
    int data_file_, mark_file_;
    int64_t end_ = 0, marked_end_ = 0;
    std::vector<Part> parts_;
    Intervals streamed_;
    // The part whose bytes are readable only here, or -1.
    int64_t held_part_ = -1;
};
