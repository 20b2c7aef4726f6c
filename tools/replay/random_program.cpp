#include "tools/replay/random_program.hpp"

#include "spec/isa/encoding.hpp"
#include "spec/isa/extension.hpp"

namespace ipusim::replay {
namespace {

using namespace isa;

/// The data is the last 4 KiB, which one register reaches with every offset.
constexpr uint32_t data_words = 1024;
constexpr uint32_t data_middle = memory_base + random_program_bytes - 2 * data_words;
constexpr size_t code_words = random_program_bytes / 4 - data_words;

class ProgramWriter {
 public:
  explicit ProgramWriter(Dice& dice) : dice_(dice), base_(pick(1, 31)), counter_(1 + (base_ + pick(0, 29)) % 31) {}

  std::vector<uint32_t> write() {
    constexpr int pieces = 150;
    constexpr uint32_t a7 = 17;
    for (uint32_t number = 1; number < 32; ++number) set(number, number == base_ ? data_middle : value());
    for (int piece = 0; piece < pieces; ++piece) {
      switch (pick(0, 11)) {
        case 0: loop(); break;
        case 1:
        case 2: branch(); break;
        case 3: jump(); break;
        default: straight();
      }
    }
    add({encode_addi(a7, 0, static_cast<int32_t>(SystemCall::exit)), system_opcode});
    words_.resize(code_words);
    while (words_.size() < code_words + data_words) words_.push_back(value());
    return words_;
  }

 private:
  uint32_t pick(uint32_t least, uint32_t most) { return static_cast<uint32_t>(dice_.between(least, most)); }
  template <size_t size>
  uint32_t one_of(const std::array<uint32_t, size>& values) {
    return values[pick(0, size - 1)];
  }
  void add(std::initializer_list<uint32_t> words) { words_.insert(words_.end(), words); }
  void set(uint32_t rd, uint32_t constant) {
    for (const uint32_t word : encode_constant(rd, constant)) words_.push_back(word);
  }

  uint32_t value() {
    if (dice_.one_in(3)) return one_of(std::array{0U, 1U, ~0U, 0x80000000U, 0x7fffffffU, 0x80U, 0x8000U, 31U, 32U});
    const auto bits = static_cast<uint32_t>(dice_.bits());
    return dice_.one_in(2) ? bits : static_cast<uint32_t>(static_cast<int32_t>(bits) >> pick(0, 31));
  }
  int32_t immediate() { return static_cast<int32_t>(value() << 20) >> 20; }
  /// Half the time this is the last result, which a pipeline must forward.
  uint32_t source() { return dice_.one_in(2) ? last_result_ : pick(0, 31); }
  uint32_t target() {
    do {
      last_result_ = pick(0, 31);
    } while (last_result_ == base_ || last_result_ == counter_);
    return last_result_;
  }

  /// Adds what does not change the flow.
  void straight() {
    const uint32_t rs1 = source(), rs2 = source(), rd = target(), funct3 = pick(0, 7);
    const uint32_t is_alternative = (funct3 == 0 || funct3 == 5) && dice_.one_in(2) ? 0x20 : 0;
    const bool shifts = funct3 == 1 || funct3 == 5;
    switch (pick(0, 9)) {
      case 0: return set(rd, value());
      case 1: return add({encode_u(funct3 % 2 == 0 ? lui_opcode : auipc_opcode, rd, value())});
      case 2:
      case 3: return add({encode_r(is_alternative, funct3, rd, rs1, rs2)});
      case 4:
      case 5:
        return add({encode_i(immediate_opcode, funct3, rd, rs1,
                             shifts ? static_cast<int32_t>(is_alternative << 5 | pick(0, 31)) : immediate())});
      case 6: return add({encode_r(1, funct3, rd, rs1, rs2)});
      case 7: {
        const uint32_t kind = pick(0, 2);
        return add({encode_store(kind, base_, rs2, offset(kind))});
      }
      default: {
        const uint32_t kind = one_of(std::array{0U, 1U, 2U, 4U, 5U});
        return add({encode_i(load_opcode, kind, rd, base_, offset(kind % 4))});
      }
    }
  }

  /// Most accesses are aligned, and half are to a few words, so that loads meet stores.
  int32_t offset(uint32_t log_bytes) {
    const auto any = static_cast<int32_t>(dice_.one_in(2) ? dice_.between(-8, 7) : dice_.between(-2048, 2044));
    return dice_.one_in(100) ? any : any & -(1 << log_bytes);
  }

  /// Adds what a jump passes over, which is at most so many words, and returns the jump's distance from word `from`.
  int32_t pass_over(size_t from, uint32_t most_words) {
    const bool is_far = dice_.one_in(8) && words_.size() + most_words < code_words - 3000;
    for (uint32_t count = pick(0, 3); count > 0; --count) straight();
    if (is_far) {
      // A branch that is not taken comes here, and must not run into the gap.
      const uint32_t gap = pick(1, most_words - 8);
      add({encode_jal(0, static_cast<int32_t>(4 * (gap + 1)))});
      words_.resize(words_.size() + gap);
    }
    return static_cast<int32_t>(4 * (words_.size() - from));
  }

  void branch() {
    const uint32_t rs1 = source(), rs2 = source(), kind = one_of(std::array{0U, 1U, 4U, 5U, 6U, 7U});
    const size_t place = words_.size();
    add({0});
    const int32_t distance = pass_over(place, 1023);
    words_[place] = encode_branch(kind, rs1, rs2, distance);
  }

  void jump() {
    const uint32_t rd = target();
    const size_t place = words_.size();
    const bool is_direct = dice_.one_in(2);
    add({encode_u(auipc_opcode, counter_, 0), 0});
    const int32_t distance = pass_over(place, is_direct ? 3000 : 500);
    // The lowest bit of a `jalr`'s target is ignored.
    words_[place + 1] =
        is_direct ? encode_jal(rd, distance - 4) : encode_jalr(rd, counter_, distance + (dice_.one_in(2) ? 1 : 0));
  }

  void loop() {
    add({encode_addi(counter_, 0, static_cast<int32_t>(pick(1, 4)))});
    const size_t top = words_.size();
    const auto distance = [&] { return -4 * static_cast<int32_t>(words_.size() - top); };
    for (uint32_t count = pick(0, 5); count > 0; --count) straight();
    add({encode_addi(counter_, counter_, -1)});
    if (dice_.one_in(2)) return add({encode_branch(1, counter_, 0, distance())});
    add({encode_branch(0, counter_, 0, 8)});
    add({encode_jal(0, distance())});
  }

  Dice& dice_;
  /// These two registers hold the data's address, and a loop's count or a jump's base.
  uint32_t base_, counter_;
  uint32_t last_result_ = 0;
  std::vector<uint32_t> words_;
};

}  // namespace

std::vector<uint32_t> random_program(Dice& dice) { return ProgramWriter(dice).write(); }

}  // namespace ipusim::replay
