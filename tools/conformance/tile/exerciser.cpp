// The program that the conformance suite runs on the tiles.

#include "tools/conformance/exerciser.hpp"

#include "firmware/tile.hpp"
#include "spec/isa/exchange.hpp"

namespace ipusim::conformance {
namespace {

using isa::DescriptorKind;

void system_call(isa::SystemCall number, uint32_t first, uint32_t second = 0, uint32_t third = 0) {
  asm volatile("mv a7, %0; mv a0, %1; mv a1, %2; mv a2, %3; ecall"
               :
               : "r"(number), "r"(first), "r"(second), "r"(third)
               : "a0", "a1", "a2", "a7", "memory");
}

[[noreturn]] void store_badly(const void* /*argument*/, uint32_t worker) {
  if (worker + 1 == tile::read_csr<isa::Csr::workers>()) *tile::at<volatile uint32_t>(bad_address) = 0;
  tile::exit_worker();
}

/// One word moves, if this tile `takes_part`.
template <isa::Zone zone = isa::Zone::chip>
void move(bool takes_part, DescriptorKind kind, uint32_t peer, uint32_t& word, const uint32_t* row = nullptr) {
  uint32_t list[isa::max_descriptor_words];
  const uint32_t* end = isa::encode({kind,
                                     peer,
                                     tile::address_of(row),
                                     {tile::address_of(&word), sizeof(word), 0, {}},
                                     0,
                                     kind == DescriptorKind::stream_read,
                                     false},
                                    list);
  tile::exchange<zone>(list, takes_part ? end - list : 0);
}

void perform(Task task, uint32_t operand, Notes& notes) {
  const uint32_t self = tile::read_csr<isa::Csr::tile>();
  const uint32_t chip = tile::read_csr<isa::Csr::chip>();
  switch (task) {
    case Task::nothing: break;
    case Task::exit: system_call(isa::SystemCall::exit, operand + self); break;
    case Task::spin: asm volatile("1: addi t0, t0, 1; j 1b" : : : "t0"); break;
    case Task::sync:
      for (uint32_t i = 0; i < operand; ++i) tile::sync();
      break;
    case Task::desert:
      if (self == 0) system_call(isa::SystemCall::exit, 0);
      tile::sync();
      break;
    case Task::illegal_instruction:
      if (self == operand) asm volatile(".word 0xffffffff");
      break;
    case Task::bad_load:
      if (self == operand) notes.received = *tile::at<volatile uint32_t>(bad_address);
      break;
    case Task::bad_store:
      tile::write_csr<isa::Csr::worker_stack_top>(notes_address);
      if (self == operand)
        tile::start_workers(reinterpret_cast<uintptr_t>(store_badly), nullptr, tile::read_csr<isa::Csr::workers>());
      break;
    case Task::print:
      for (uint32_t i = 0; i < operand; ++i)
        system_call(isa::SystemCall::write, 1, tile::address_of(greeting), sizeof(greeting));
      break;
    case Task::cross_link:
      if (chip == 0) move<isa::Zone::system>(self == 0, DescriptorKind::link_send, 1 << 16, operand);
      if (chip != 0) move<isa::Zone::system>(self == 0 && chip == 1, DescriptorKind::link_receive, 0, notes.received);
      break;
    case Task::echo:
      for (uint32_t i = 0; i < operand && chip == 0; ++i) {
        move(self == 0, DescriptorKind::stream_read, 0, notes.received);
        ++notes.received;
        move(self == 0, DescriptorKind::stream_write, 1, notes.received);
      }
      break;
    case Task::read_row: move(self == 0, DescriptorKind::remote_read, 0, notes.received, &operand); break;
  }
}

}  // namespace

extern "C" [[noreturn]] void boot() {
  Notes& notes = *tile::at<Notes>(notes_address);
  while (true) {
    const uint32_t word = tile::read_csr<isa::Csr::host_word>();
    ++notes.tasks;
    notes.last_word = word;
    perform(static_cast<Task>(word & 0xff), word >> 8, notes);
    tile::sync<isa::Zone::host>();
  }
}

}  // namespace ipusim::conformance
