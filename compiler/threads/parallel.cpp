#include "compiler/threads/parallel.hpp"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include "support/owning_process.hpp"

namespace ipusim::compiler {
namespace {

bool has_workers() {
  static const OwningProcess first_user;
  return first_user.is_this_one();
}

}  // namespace

void with_threads(int threads, const std::function<void()>& action) {
  if (!has_workers()) return action();
  tbb::task_arena(threads > 0 ? threads : tbb::task_arena::automatic).execute(action);
}

void parallel_for(size_t count, const std::function<void(size_t)>& body) {
  if (has_workers()) return tbb::parallel_for(size_t{0}, count, body);
  for (size_t index = 0; index < count; ++index) body(index);
}

}  // namespace ipusim::compiler
