#include "overlay.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>

namespace {

// Extents that lie so close together are written as one run, by data sieving.
constexpr int64_t kWidestGap = 4 << 10, kLongestRun = 256 << 10;
// Bounds the memory for marks.
constexpr int64_t kWindow = 1 << 20;

template <typename T>
T checked(T result) {
    if (result < 0) throw std::system_error(errno, std::generic_category());
    return result;
}

// What lies past the file's end reads as zeros.
void read_at(int file, void* into, int64_t length, int64_t offset) {
    for (auto* at = static_cast<char*>(into); length;) {
        int64_t count = checked(pread(file, at, length, offset));
        if (!count) std::memset(at, 0, count = length);
        at += count, offset += count, length -= count;
    }
}

void write_at(int file, const void* from, int64_t length, int64_t offset) {
    for (auto* at = static_cast<const char*>(from); length;) {
        int64_t count = checked(pwrite(file, at, length, offset));
        at += count, offset += count, length -= count;
    }
}

// Where it is refused, the room stays taken until the file is closed.
void punch_hole([[maybe_unused]] int file, [[maybe_unused]] int64_t start, [[maybe_unused]] int64_t end) {
#ifdef FALLOC_FL_PUNCH_HOLE
    std::ignore = fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, end - start);
#endif
}

// `marks` begins with the byte that holds the bit of `origin`.
void set_marks(std::vector<uint8_t>& marks, int64_t origin, int64_t start, int64_t end, bool value) {
    auto set = [&](int64_t byte, unsigned bits) { marks[byte] = value ? marks[byte] | bits : marks[byte] & ~bits; };
    if (start >= end) return;
    int64_t first = start / 8 - origin / 8, last = (end - 1) / 8 - origin / 8;
    unsigned head = 0xffu << start % 8, tail = 0xffu >> (7 - (end - 1) % 8);
    if (first == last) return set(first, head & tail);
    set(first, head);
    std::memset(marks.data() + first + 1, value ? 0xff : 0, last - first - 1);
    set(last, tail);
}

bool all_are(const std::vector<uint8_t>& marks, uint8_t value) {
    return marks.empty() || (marks[0] == value && !std::memcmp(marks.data(), marks.data() + 1, marks.size() - 1));
}

void append_ints(Output<char>& out, std::initializer_list<int64_t> numbers) {
    out.append(reinterpret_cast<const char*>(numbers.begin()), numbers.size() * sizeof(int64_t));
}

}  // namespace

Overlay::Overlay(int data_file, int mark_file)
    : data_file_(checked(fcntl(data_file, F_DUPFD_CLOEXEC, 0))),
      mark_file_(checked(fcntl(mark_file, F_DUPFD_CLOEXEC, 0))) {}

Overlay::~Overlay() {
    close(data_file_);
    close(mark_file_);
}

void Overlay::put(Extents extents, const char* packed) {
    std::lock_guard lock(mutex_);
    for (size_t first = 0, stop; first < extents.size(); first = stop) {
        int64_t bytes = extents.lengths[first];
        for (stop = first + 1; stop < extents.size(); bytes += extents.lengths[stop++]) {
            int64_t gap = extents.offsets[stop] - extents.end(stop - 1);
            if (gap < 0 || gap > kWidestGap || extents.end(stop) - extents.offsets[first] > kLongestRun) break;
        }
        if (bytes) put_run({extents.offsets.subspan(first, stop - first), extents.lengths.subspan(first)}, packed);
        packed += bytes;
    }
}

void Overlay::put_run(Extents run, const char* packed) {
    int64_t start = run.offsets[0], end = run.end(run.size() - 1);
    change_parts(start, end);
    if (run.size() == 1) {
        write_at(data_file_, packed, end - start, start);
    } else {
        std::vector<char> sieve(end - start);
        read_at(data_file_, sieve.data(), end - start, start);
        for (size_t i = 0; i < run.size(); packed += run.lengths[i++]) {
            std::memcpy(sieve.data() + (run.offsets[i] - start), packed, run.lengths[i]);
        }
        write_at(data_file_, sieve.data(), end - start, start);
    }
    for (int64_t from = start, to; from < end; from = to) {
        to = from + std::min(end - from, kWindow);
        auto marks = read_marks(from, to);
        for (size_t i = 0; i < run.size(); ++i) {
            set_marks(marks, from, std::max(from, run.offsets[i]), std::min(to, run.end(i)), true);
        }
        write_at(mark_file_, marks.data(), marks.size(), from / 8);
        marked_end_ = std::max(marked_end_, to);
    }
    end_ = std::max(end_, end);
}

void Overlay::get(int64_t offset, int64_t length, Output<char>& out) {
    std::lock_guard lock(mutex_);
    int64_t end = offset + length;
    auto marks = read_marks(offset, end);
    auto in_parts = streamed_.within(offset, end);
    std::erase_if(in_parts, [&](const Interval& range) {
        if (range.value == held_part_) set_marks(marks, offset, range.start, range.end, true);
        return range.value == held_part_;
    });
    auto marks_are = [&](bool value) {
        set_marks(marks, offset, offset / 8 * 8, offset, value);
        set_marks(marks, offset, end, (end + 7) / 8 * 8, value);
        return all_are(marks, value ? 0xff : 0);
    };
    bool has_none = marks_are(false);
    if (has_none || marks_are(true)) marks.clear();
    append_ints(out, {static_cast<int64_t>(in_parts.size()), static_cast<int64_t>(marks.size())});
    for (auto [from, to, part] : in_parts) append_ints(out, {from, to, part, parts_[part].start});
    if (!marks.empty()) out.append(reinterpret_cast<const char*>(marks.data()), marks.size());
    if (has_none) return;
    read_at(data_file_, out.room(length), length, offset);
    out.advance(length);
}

void Overlay::truncate(int64_t size) {
    std::lock_guard lock(mutex_);
    if (size >= end_) return;
    change_parts(size, kNoEnd);
    streamed_.erase(size, kNoEnd);
    checked(ftruncate(data_file_, std::min(size, checked<int64_t>(lseek(data_file_, 0, SEEK_END)))));
    if (size < marked_end_) {
        clear_marks(size, (size + 7) / 8 * 8);
        checked(ftruncate(mark_file_, (size + 7) / 8));
        marked_end_ = size;
    }
    end_ = size;
}

int64_t Overlay::end() {
    std::lock_guard lock(mutex_);
    return end_;
}

void Overlay::begin_part(int64_t start, bool readable) {
    std::lock_guard lock(mutex_);
    held_part_ = readable ? static_cast<int64_t>(parts_.size()) : -1;
    parts_.push_back({start});
}

void Overlay::stream(int64_t offset, std::span<const char> data) {
    std::lock_guard lock(mutex_);
    if (held_part_ >= 0) write_at(data_file_, data.data(), data.size(), offset);
    add_to_part(offset, offset + data.size());
}

void Overlay::copy(int64_t offset, std::span<char> into, bool for_part) {
    std::lock_guard lock(mutex_);
    read_at(data_file_, into.data(), into.size(), offset);
    if (for_part) add_to_part(offset, offset + into.size());
}

void Overlay::release_part() {
    std::lock_guard lock(mutex_);
    held_part_ = -1;
    if (parts_.empty()) return;
    for (auto [start, end, part] : streamed_.within(parts_.back().start, kNoEnd)) {
        if (part + 1 != static_cast<int64_t>(parts_.size())) break;
        for (int64_t to; start < end; start = to) {
            to = parts_.back().changed ? start + std::min(end - start, kWindow) : end;
            if (parts_.back().changed && !all_are(read_marks(start, to), 0)) continue;
            punch_hole(data_file_, start, to);
            punch_hole(mark_file_, (start + 7) / 8, to / 8);
        }
    }
}

std::vector<Overlay::Part> Overlay::parts() {
    std::lock_guard lock(mutex_);
    return parts_;
}

std::vector<Interval> Overlay::streamed() {
    std::lock_guard lock(mutex_);
    return streamed_.within(0, kNoEnd);
}

std::vector<int64_t> Overlay::written(int64_t start, int64_t end) {
    std::lock_guard lock(mutex_);
    std::vector<int64_t> bounds;
    end = std::min(end, marked_end_);
    if (start >= end) return bounds;
    auto marks = read_marks(start, end);
    if (all_are(marks, 0)) return bounds;
    bool inside = false;
    for (int64_t at = start; at < end;) {
        uint8_t byte = marks[at / 8 - start / 8];
        if (bool(byte >> at % 8 & 1) != inside) {
            bounds.push_back(at);
            inside = !inside;
        }
        at = byte == 0 || byte == 0xff ? at / 8 * 8 + 8 : at + 1;
    }
    if (inside) bounds.push_back(end);
    return bounds;
}

void Overlay::add_to_part(int64_t start, int64_t end) {
    if (parts_.empty()) throw std::logic_error("no part has begun");
    clear_marks(start, end);
    change_parts(start, end);
    streamed_.assign({start, end, static_cast<int64_t>(parts_.size()) - 1});
    end_ = std::max(end_, end);
}

void Overlay::change_parts(int64_t start, int64_t end) {
    for (const Interval& range : streamed_.within(start, end)) parts_[range.value].changed = true;
}

void Overlay::clear_marks(int64_t start, int64_t end) {
    end = std::min(end, marked_end_);
    for (int64_t to; start < end; start = to) {
        to = start + std::min(end - start, kWindow);
        auto marks = read_marks(start, to);
        if (all_are(marks, 0)) continue;
        set_marks(marks, start, start, to, false);
        write_at(mark_file_, marks.data(), marks.size(), start / 8);
    }
}

std::vector<uint8_t> Overlay::read_marks(int64_t start, int64_t end) const {
    std::vector<uint8_t> marks((end + 7) / 8 - start / 8);
    if (start / 8 * 8 < marked_end_) read_at(mark_file_, marks.data(), marks.size(), start / 8);
    return marks;
}
