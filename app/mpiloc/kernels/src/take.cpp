// Picks rows of a column by their numbers.
#include "column.hpp"
#include "spread_column.hpp"

namespace {

// Memory is asked for so many rows before they are copied.
constexpr size_t ahead = 16;

Memory take_fixed(const SpreadColumn& column, nb::handle row_buffer) {
    Borrowed borrowed(row_buffer);
    auto rows = borrowed.as<uint32_t>();
    Output<char> taken;
    {
        nb::gil_scoped_release unlocked;
        char* const out = taken.room(rows.size() * column.width());
        taken.advance(rows.size() * column.width());
        with_width<4, 8, 9, 16, 18>(column.width(), [&](auto width) {
            const char* sources[ahead];
            for (size_t i = 0; i < rows.size() + ahead; ++i) {
                const char*& source = sources[i % ahead];
                if (i >= ahead) std::memcpy(out + (i - ahead) * width, source, width);
                if (i < rows.size()) {
                    prefetch(source = column[rows[i]].data());
                    if (width > 8) prefetch(source + width - 1);
                    if (width > 64) prefetch(source + width / 2);
                }
            }
        });
    }
    return taken.release();
}

nb::tuple take_binary(const SpreadColumn& column, nb::handle row_buffer) {
    Borrowed borrowed(row_buffer);
    auto rows = borrowed.as<uint32_t>();
    ColumnBuilder taken;
    {
        nb::gil_scoped_release unlocked;
        Output<std::string_view> values;
        values.room(rows.size());
        size_t size = 0;
        for (uint32_t row : rows) {
            const std::string_view value = column[row];
            values.push(value);
            size += value.size();
        }
        check_column_bytes(size);
        taken.data().room(size);
        for (size_t i = 0; i < rows.size(); ++i) {
            prefetch(values.data()[std::min(i + ahead, rows.size() - 1)].data());
            taken.push(values.data()[i]);
        }
    }
    return taken.release();
}

}  // namespace

void bind_take(nb::module_& module) {
    nb::class_<SpreadColumn>(module, "SpreadColumn", nb::is_final())
        .def(nb::init<nb::list, size_t>())
        .def(nb::init<nb::list>())
        .def("take", take_fixed)
        .def("take_binary", take_binary);
}
