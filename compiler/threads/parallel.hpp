#pragma once

// The compiler's host threads. oneTBB does not survive `fork`: the child has its locks and none of its workers. So a
// process that was forked from one that had used these functions does all the work on the calling thread.

#include <cstddef>
#include <functional>

namespace ipusim::compiler {

/// Runs `action`, whose parallel loops use at most so many threads. Zero means all cores.
void with_threads(int threads, const std::function<void()>& action);

/// Calls `body` with each index below `count`, in any order and on any thread.
void parallel_for(size_t count, const std::function<void(size_t)>& body);

}  // namespace ipusim::compiler
