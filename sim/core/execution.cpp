#include "sim/core/execution.hpp"

#include <algorithm>

#include "sim/core/translator/translation.hpp"

namespace ipusim::sim {

Interpreted run_context(Context& context, CodeMemory& memory, int64_t budget) {
  using Reason = Interpreted::Reason;
  if (memory.translation_policy() == Translate::never) return interpret(context, memory, budget);
  Translation::Progress progress{budget};
  while (true) {
    const Translation* translation = memory.translation();
    const bool translated = translation != nullptr && translation->run(context, memory.bytes().data(), progress);
    if (progress.tile_instruction.op != Op::illegal) {
      return {Reason::tile_instruction, {}, 0, progress.tile_instruction, budget - progress.left, progress.divisions};
    }
    const Interpreted done =
        translated || memory.translation_policy() == Translate::always
            ? interpret_one(context, memory, progress.left)
            : interpret(context, memory, std::min(progress.left, CodeMemory::instructions_between_offers));
    if (!translated) memory.note_interpreted(done.retired);
    progress.left -= done.retired;
    progress.divisions += done.divisions;
    const bool only_paused = (done.reason == Reason::budget || done.reason == Reason::stuck) && progress.left >= 0;
    if (done.reason == Reason::stepped || only_paused) continue;
    return {done.reason, done.cause, done.value, done.instruction, budget - progress.left, progress.divisions};
  }
}

}  // namespace ipusim::sim
