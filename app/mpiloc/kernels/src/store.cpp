// A process's share of a file that several write, and the server through which the others reach it.
//
// The server is native so that it answers whoever holds the GIL: h5py, for one, keeps it inside MPI_Barrier.
// kernels/store.py describes the operations and the messages.
#include <nanobind/stl/string.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include <condition_variable>
#include <memory>
#include <system_error>
#include <thread>

#include "gate.hpp"
#include "overlay.hpp"

namespace {

enum Operation : int64_t { kPut, kGet, kEnd, kClaim, kOwners, kLastOwner, kLock, kUnlock };

constexpr int64_t kLargestOffset = int64_t{1} << 62, kLargestMessage = 64 << 20;

struct Request {
    int64_t operation, a, b, c;
};

template <typename T>
void append(Output<char>& out, const std::vector<T>& items) {
    if (!items.empty()) out.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T));
}

class Store {
public:
    Store(int data_file, int mark_file) : overlay(data_file, mark_file) {}

    void answer(Request request, Output<char>& out) {
        auto [operation, a, b, c] = request;
        if (std::min({a, b, c}) < 0 || std::max({a, b, c}) > kLargestOffset) {
            throw std::system_error(EFBIG, std::generic_category());
        }
        if (operation == kGet) return overlay.get(a, std::min(b, kLargestMessage), out);
        if (operation == kEnd) return append(out, std::vector{overlay.end()});
        std::unique_lock lock(mutex_);
        switch (operation) {
            case kClaim:
                owners_.fill({a, b, c});
                [[fallthrough]];
            case kOwners:
                return append(out, owners_.within(a, b));
            case kLastOwner:
                if (auto last = owners_.last_up_to(a)) append(out, std::vector{*last});
                return;
            case kLock:
                unlocked_.wait(lock, [&] { return locks_.within(request.a, request.b).empty(); });
                return locks_.assign({a, b, 0});
            case kUnlock:
                locks_.erase(a, b);
                return unlocked_.notify_all();
        }
        throw std::system_error(EINVAL, std::generic_category());
    }

    void put(Extents extents, std::span<const char> packed) {
        for (size_t i = 0; i < extents.size(); ++i) {
            if (extents.offsets[i] >= kLargestOffset) throw std::system_error(EFBIG, std::generic_category());
        }
        extents.check(kNoEnd, packed.size());
        overlay.put(extents, packed.data());
    }

    void truncate(int64_t size) {
        overlay.truncate(size);
        std::lock_guard lock(mutex_);
        owners_.erase(size, kNoEnd);
    }

    Overlay overlay;

private:
    std::mutex mutex_;
    std::condition_variable unlocked_;
    Intervals owners_, locks_;
};

class Connection {
public:
    explicit Connection(int socket) : socket_(socket) {}
    Connection(const Connection&) = delete;
    ~Connection() { close(socket_); }

    // Returns when the other side closes, or sends what no writer would.
    void serve(Store& store) {
        int enabled = 1;
        setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled);
        for (Request request; receive(&request, sizeof request);) {
            Output<char> reply;
            int64_t header[2] = {};
            reply.append(reinterpret_cast<const char*>(header), sizeof header);
            try {
                if (request.operation != kPut) {
                    store.answer(request, reply);
                } else if (!receive_put(store, request.a, request.b)) {
                    return;
                }
                header[1] = reply.size() - sizeof header;
            } catch (const std::system_error& error) {
                header[0] = error.code().value();
            }
            std::memcpy(reply.data(), header, sizeof header);
            if (!send(reply.data(), sizeof header + header[1])) return;
        }
    }

private:
    bool receive_put(Store& store, int64_t count, int64_t bytes) {
        if (std::min(count, bytes) < 0 || count > kLargestMessage / 16 || bytes > kLargestMessage) return false;
        Output<int64_t> numbers;
        Output<char> packed;
        if (!receive(numbers.room(2 * count), 16 * count) || !receive(packed.room(bytes), bytes)) return false;
        store.put({{numbers.data(), size_t(count)}, {numbers.data() + count, size_t(count)}},
                  {packed.data(), size_t(bytes)});
        return true;
    }

    bool receive(void* into, size_t size) {
        return whole(size, [&](size_t done) { return recv(socket_, static_cast<char*>(into) + done, size - done, 0); });
    }

    bool send(const char* from, size_t size) {
        return whole(size, [&](size_t done) { return ::send(socket_, from + done, size - done, 0); });
    }

    static bool whole(size_t size, auto move_some) {
        for (size_t done = 0; done < size;) {
            ssize_t count = move_some(done);
            if (count <= 0 && !(count < 0 && errno == EINTR)) return false;
            done += std::max<ssize_t>(count, 0);
        }
        return true;
    }

    int socket_;
};

// Ends when the listener is shut down. Each connection has a thread, since a request for a lock blocks.
void accept_all(std::shared_ptr<Store> store, int listener, std::string token) {
    // Signals are for the program's own threads.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    Gate gate(listener, std::move(token));
    for (int socket; (socket = gate.admit()) >= 0;) {
        auto serve = [store, connection = std::make_unique<Connection>(socket)] {
            try {
                connection->serve(*store);
            } catch (const std::exception&) {  // the other side reports the broken connection
            }
        };
        try {
            std::thread(std::move(serve)).detach();
        } catch (const std::system_error&) {
            break;
        }
    }
}

struct Handle {
    std::shared_ptr<Store> store;
};

// Runs without the GIL, and raises OSError for the system's errors.
void without_gil(auto work) {
    try {
        nb::gil_scoped_release unlocked;
        work();
    } catch (const std::system_error& error) {
        errno = error.code().value();
        PyErr_SetFromErrno(PyExc_OSError);
        throw nb::python_error();
    }
}

Memory collected(auto write_to) {
    Output<char> out;
    without_gil([&] { write_to(out); });
    return out.release();
}

}  // namespace

void bind_store(nb::module_& module) {
    nb::class_<Handle>(module, "Store")
        .def("__init__",
             [](Handle* self, int data_file, int mark_file) {
                 without_gil([&] { new (self) Handle{std::make_shared<Store>(data_file, mark_file)}; });
             })
        .def("serve",
             [](Handle& self, int listener, const std::string& token) {
                 without_gil([&] { std::thread(accept_all, self.store, listener, token).detach(); });
             })
        .def("answer",
             [](Handle& self, int64_t operation, int64_t a, int64_t b, int64_t c) {
                 return collected([&](auto& out) { self.store->answer({operation, a, b, c}, out); });
             })
        .def("put",
             [](Handle& self, nb::handle offset_buffer, nb::handle length_buffer, nb::handle packed_buffer) {
                 Borrowed offsets(offset_buffer), lengths(length_buffer), packed(packed_buffer);
                 without_gil([&] { self.store->put({offsets.as<int64_t>(), lengths.as<int64_t>()}, packed.as<char>()); });
             })
        .def("truncate", [](Handle& self, int64_t size) { without_gil([&] { self.store->truncate(size); }); })
        .def("begin_part",
             [](Handle& self, int64_t start, bool readable) {
                 without_gil([&] { self.store->overlay.begin_part(start, readable); });
             })
        .def("stream",
             [](Handle& self, int64_t offset, nb::handle buffer) {
                 Borrowed data(buffer);
                 without_gil([&] { self.store->overlay.stream(offset, data.as<char>()); });
             })
        .def("copy",
             [](Handle& self, int64_t offset, nb::handle buffer, bool for_part) {
                 Borrowed into(buffer, PyBUF_WRITABLE);
                 without_gil([&] { self.store->overlay.copy(offset, {into.data(), into.size()}, for_part); });
             })
        .def("release_part", [](Handle& self) { without_gil([&] { self.store->overlay.release_part(); }); })
        .def("changed_parts",
             [](Handle& self) {
                 return collected([&](auto& out) {
                     for (const Overlay::Part& part : self.store->overlay.parts()) out.push(part.changed);
                 });
             })
        .def("written",
             [](Handle& self, int64_t start, int64_t end) {
                 return collected([&](auto& out) { append(out, self.store->overlay.written(start, end)); });
             })
        .def("streamed",
             [](Handle& self) { return collected([&](auto& out) { append(out, self.store->overlay.streamed()); }); });
}
