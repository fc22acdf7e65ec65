// Python values as bytes that are equal where the values are, and that sort as they do. Nothing in them is code.
//
// A tag comes first. A number is its nearest double, what that lacks of an integer, and whether it is one. Bytes and
// text run to the end of the value; inside a sequence they end at a 0, and a 0 of their own is written as 0, 255.
// A dict is the sequence of its keys and values in turn. Any other object is the sequence that packed_objects.py gives.
#pragma once

#include <string>

#include "bytes.hpp"

enum Tag : char { end_tag, none_tag, false_tag, true_tag, number_tag, bytes_tag, text_tag, tuple_tag, list_tag, dict_tag, object_tag };

constexpr uint64_t sign_bit = uint64_t{1} << 63;
constexpr size_t number_bytes = 11;
constexpr int deepest_nesting = 100;

inline uint64_t ordered_bits(double number) {
    auto bits = std::bit_cast<uint64_t>(number);
    return bits & sign_bit ? ~bits : bits | sign_bit;
}

// Calls the visitor's none, boolean, integer, real, bytes, text, open and close for the value at the start of `rest`.
template <typename Visitor>
void visit_packed(std::string_view& rest, Visitor& visitor, int depth = 0) {
    auto take = [&](size_t count) {
        if (count > rest.size() || depth > deepest_nesting) throw std::runtime_error("a packed value is damaged");
        std::string_view taken = rest.substr(0, count);
        rest.remove_prefix(count);
        return taken;
    };
    switch (char tag = take(1)[0]) {
        case none_tag: return visitor.none();
        case false_tag:
        case true_tag: return visitor.boolean(tag == true_tag);
        case number_tag: {
            const char* at = take(number_bytes).data();
            uint64_t bits = __builtin_bswap64(load<uint64_t>(at));
            auto nearest = std::bit_cast<double>(bits & sign_bit ? bits ^ sign_bit : ~bits);
            if (at[10]) return visitor.real(nearest);
            if (!(nearest >= -0x1p63 && nearest <= 0x1p64)) break;
            int lack = __builtin_bswap16(load<uint16_t>(at + 8)) - 0x8000;
            bool small = nearest < 0x1p62;
            return visitor.integer((small ? __int128{static_cast<int64_t>(nearest)} : static_cast<__int128>(nearest)) + lack);
        }
        case bytes_tag:
        case text_tag: {
            std::string_view content = take(depth ? rest.find('\0') : rest.size());
            std::string unescaped;
            while (depth && take(1).size() && rest.starts_with('\xff')) {
                if (unescaped.empty()) unescaped = content;
                take(1);
                content = (unescaped += '\0').append(take(rest.find('\0')));
            }
            return tag == text_tag ? visitor.text(content) : visitor.bytes(content);
        }
        case tuple_tag:
        case list_tag:
        case dict_tag:
        case object_tag: {
            auto opened = visitor.open();
            while (!rest.starts_with(end_tag)) visit_packed(rest, visitor, depth + 1);
            take(1);
            return visitor.close(opened, static_cast<Tag>(tag));
        }
    }
    throw std::runtime_error("a packed value is damaged");
}
