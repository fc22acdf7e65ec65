// Columns into Python objects. It holds the GIL throughout.
#include <vector>

#include "column.hpp"
#include "packed.hpp"

namespace {

struct Builder {
    nb::handle from_items;
    std::vector<nb::object> made{};

    void keep(PyObject* object) {
        if (!object) throw nb::python_error();
        made.push_back(nb::steal(object));
    }
    void none() { made.push_back(nb::none()); }
    void boolean(bool value) { made.push_back(nb::bool_(value)); }
    void integer(__int128 value) { keep(value < 0 ? PyLong_FromLongLong(value) : PyLong_FromUnsignedLongLong(value)); }
    void real(double value) { keep(PyFloat_FromDouble(value)); }
    void bytes(std::string_view value) { keep(PyBytes_FromStringAndSize(value.data(), value.size())); }
    void text(std::string_view value) { keep(PyUnicode_DecodeUTF8(value.data(), value.size(), "surrogateescape")); }
    size_t open() { return made.size(); }
    void close(size_t first, Tag tag) {
        const size_t count = made.size() - first;
        if (tag == dict_tag) return close_dict(first);
        PyObject* sequence = tag == list_tag ? PyList_New(count) : PyTuple_New(count);
        for (size_t i = 0; sequence && i < count; ++i) PySequence_Fast_ITEMS(sequence)[i] = made[first + i].release().ptr();
        made.resize(first);
        keep(sequence);
        if (tag == object_tag) made.back() = from_items(made.back());
    }
    void close_dict(size_t first) {
        nb::dict dict;
        for (size_t i = first; i + 1 < made.size(); i += 2) dict[made[i]] = made[i + 1];
        made.resize(first);
        made.push_back(dict);
    }
};

enum Content { packed, text, bytes };

nb::object unpack(nb::handle parts, int content, nb::handle from_items) {
    Column column(parts);
    Builder builder{from_items};
    builder.made.reserve(column.rows());
    for (size_t row = 0; row < column.rows(); ++row) {
        std::string_view value = column[row];
        if (content == packed) {
            visit_packed(value, builder);
        } else if (content == text) {
            builder.text(value);
        } else {
            builder.bytes(value);
        }
    }
    builder.close(0, list_tag);
    return builder.made[0];
}

}  // namespace

void bind_unpack(nb::module_& module) { module.def("unpack", unpack); }
