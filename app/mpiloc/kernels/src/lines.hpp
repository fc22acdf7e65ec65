// Lines that end in LF, CRLF or CR.
#pragma once

#include <algorithm>
#include <string_view>

inline bool is_blank(char byte) { return byte == ' ' || byte == '\t'; }

inline std::string_view trimmed(std::string_view bytes) {
    while (!bytes.empty() && is_blank(bytes.front())) bytes.remove_prefix(1);
    while (!bytes.empty() && is_blank(bytes.back())) bytes.remove_suffix(1);
    return bytes;
}

inline std::pair<std::string_view, std::string_view> first_word_and_rest(std::string_view line) {
    line = trimmed(line);
    const auto word_end = std::ranges::find_if(line, is_blank);
    return {{line.begin(), word_end}, trimmed({word_end, line.end()})};
}

class Lines {
public:
    explicit Lines(std::string_view text) : text_(text), feed_(find_feed()) {}

    bool more() const { return at_ < text_.size(); }

    std::string_view rest() const { return text_.substr(at_); }
    void skip(size_t bytes) { at_ += bytes; }

    // The search for a feed is remembered, so that a text with none is searched only once.
    std::string_view next() {
        if (feed_ < at_) feed_ = find_feed();
        size_t start = at_, end = std::min(feed_, text_.substr(0, feed_).find('\r', at_));
        at_ = (feed_ == end + 1 ? feed_ : end) + 1;
        return {text_.data() + start, end - start};
    }

private:
    size_t find_feed() const { return std::min(text_.find('\n', at_), text_.size()); }

    std::string_view text_;
    size_t at_ = 0;
    size_t feed_;
};
