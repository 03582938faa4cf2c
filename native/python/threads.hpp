// Runs a kernel outside the interpreter, on as many threads as its size deserves.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <exception>
#include <thread>

#include "kernels/parallel.hpp"

namespace castwise {

namespace nb = nanobind;

void bind_threads(nb::module_& module);

// Asks Python, so call it before taking any view. `bytes` counts those read and those written.
int threads_for(Index bytes);

// Calls `kernel()` without the GIL. A kernel of a microsecond or two keeps it: with another thread
// waiting, getting it back takes milliseconds.
template <class Kernel>
auto without_gil(Index bytes, Kernel kernel) {
    if (bytes < 8 * 1024) return kernel();
    const nb::gil_scoped_release released;
    return kernel();
}

// What ends a long loop early: Ctrl-C or, on a thread that stands in for a worker, its being told
// to stop.
class Interruption {
public:
    // Throws Python's exception, on the thread that made it. It seldom takes the GIL.
    void check();

private:
    std::chrono::steady_clock::time_point checked_ = std::chrono::steady_clock::now();
    const std::thread::id owner_ = std::this_thread::get_id();
};

// Calls `body(i, local)` without the GIL for each `i` below `count`, handing them out one by one.
// Each thread has a `Local` of its own. The first exception ends the loop, and is thrown here.
template <class Local, class Body>
void for_each_interruptibly(Index count, Index bytes, Body body) {
    Interruption interruption;
    std::atomic<Index> next{0};
    std::atomic<bool> failed{false};
    std::exception_ptr error;
    const int threads = static_cast<int>(std::min<Index>(count, threads_for(bytes)));
    without_gil(bytes, [&] {
        parallel_for(threads, threads, [&](Index, Index) {
            try {
                Local local;
                for (Index at; !failed && (at = next++) < count;) {
                    body(at, local);
                    interruption.check();
                }
            } catch (const std::exception&) {
                if (!failed.exchange(true)) error = std::current_exception();
            }
        });
    });
    if (error) std::rethrow_exception(error);
}

}  // namespace castwise
