#include "firmware/supervisor.hpp"

#include "firmware/tile.hpp"

namespace ipusim::firmware {
namespace {

using abi::Command;

/// Returns the next command, or null at the end.
const uint32_t* control_flow(const uint32_t* command) {
  // Workers may still be writing what is tested.
  tile::join();
  const auto target = [command](int word) { return command + static_cast<int32_t>(command[word]); };
  switch (static_cast<Command>(*command & 0xff)) {
    case Command::set: *tile::at<uint32_t>(command[1]) = command[2]; return command + 3;
    case Command::count_down: {
      int32_t& counter = *tile::at<int32_t>(command[1]);
      if (counter <= 0) return target(2);
      --counter;
      return command + 3;
    }
    case Command::jump_unless: return *tile::at<uint8_t>(command[1]) != 0 ? command + 3 : target(2);
    case Command::jump_outside:
      return *tile::at<uint32_t>(command[1]) - command[3] < command[4] ? command + 5 : target(2);
    case Command::float_traps: tile::write_csr<isa::Csr::float_traps>(command[1]); return command + 2;
    case Command::rebase: {
      const auto* word = reinterpret_cast<const abi::RebasedWord*>(target(1));
      const uint32_t distance = command[2];
      for (const auto* end = word + (*command >> 8); word != end; ++word)
        *tile::at<uint32_t>(word->address) = word->value + distance;
      return command + 3;
    }
    case Command::supervise:
      reinterpret_cast<void (*)(const uint32_t*)>(command[1])(command + 3);
      return command + (*command >> 8);
    case Command::jump: return target(1);
    case Command::end: return nullptr;
    default: tile::abort(static_cast<uint32_t>(abi::AbortReason::bad_program), *command);
  }
}

void run_program(const uint32_t* command) {
  while (command != nullptr) {
    const auto kind = static_cast<Command>(*command & 0xff);
    const uint32_t operand = *command >> 8;
    if (kind == Command::run) {
      tile::start_workers(command[1], command + 3, command[2]);
      command += operand;
    } else if (kind == Command::exchange) {
      tile::exchange(command + 1, operand - 1);
      command += operand;
    } else if (kind == Command::skip) {
      tile::skip(operand);
      ++command;
    } else if (kind == Command::system_exchange) {
      tile::write_csr<isa::Csr::sync_group>(command[1]);
      tile::write_csr<isa::Csr::sync_group_high>(command[2]);
      tile::exchange<isa::Zone::system>(command + 3, operand - 3);
      command += operand;
    } else {
      command = control_flow(command);
    }
  }
}

/// Out of line, so that no set-up is hoisted into the first run, which must take the same cycles as the others.
[[gnu::noinline]] void serve_once(const abi::ImageHeader& image) {
  const auto* programs = reinterpret_cast<const uint32_t*>(&image + 1);
  tile::sync<isa::Zone::host>();
  const uint32_t program = tile::read_csr<isa::Csr::host_word>();
  if (program >= image.programs) tile::abort(static_cast<uint32_t>(abi::AbortReason::bad_program), program);
  run_program(tile::at<const uint32_t>(programs[program]));
}

}  // namespace

void serve_host(const abi::ImageHeader& image) {
  while (true) serve_once(image);
}

}  // namespace ipusim::firmware
