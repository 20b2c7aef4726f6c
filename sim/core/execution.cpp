#include "sim/core/execution.hpp"

#include <algorithm>

#include "sim/core/translator/translation.hpp"

namespace ipusim::sim {

Interpreted run_context(Context& context, TileMemory& memory, int64_t budget) {
  using Reason = Interpreted::Reason;
  if (memory.translation_policy() == Translate::never) return interpret(context, memory, budget);
  Translation::Progress progress{budget};
  while (true) {
    Interpreted done;
    const Translation* translation = memory.translation();
    if (translation != nullptr && translation->run(context, memory.bytes().data(), progress)) {
      done = interpret_one(context, memory, progress.left);
    } else {
      done = memory.translation_policy() == Translate::always
                 ? interpret_one(context, memory, progress.left)
                 : interpret(context, memory, std::min(progress.left, TileMemory::instructions_between_offers));
      memory.note_interpreted(done.retired);
    }
    progress.left -= done.retired;
    progress.divisions += done.divisions;
    const bool only_paused = (done.reason == Reason::budget || done.reason == Reason::stuck) && progress.left >= 0;
    if (done.reason == Reason::stepped || only_paused) continue;
    done.retired = budget - progress.left;
    done.divisions = progress.divisions;
    return done;
  }
}

}  // namespace ipusim::sim
