// Lines that end in LF, CRLF or CR.
#pragma once

#include <algorithm>
#include <string_view>

class Lines {
public:
    explicit Lines(std::string_view text) : text_(text), feed_(find('\n')), carriage_(find('\r')) {}

    bool more() const { return at_ < text_.size(); }

    std::string_view rest() const { return text_.substr(at_); }
    void skip(size_t bytes) { at_ += bytes; }

    // Each search is remembered, so that a text with none of one kind is searched for it only once.
    std::string_view next() {
        if (feed_ < at_) feed_ = find('\n');
        if (carriage_ < at_) carriage_ = find('\r');
        size_t start = at_, end = std::min(feed_, carriage_);
        at_ = (feed_ == end + 1 ? feed_ : end) + 1;
        return {text_.data() + start, end - start};
    }

private:
    size_t find(char byte) const { return std::min(text_.find(byte, at_), text_.size()); }

    std::string_view text_;
    size_t at_ = 0;
    size_t feed_;
    size_t carriage_;
};
