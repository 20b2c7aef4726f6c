#pragma once

#include <random>
#include <string>
#include <vector>

#include "spec/isa/extension.hpp"

namespace ipusim::test {

/// An endless loop of random machine code, with inner loops, calls, traps and stores to itself, and then its data.
/// Operands are mostly at the edges of their formats, and the flags are read often, as sticky ones hide mistakes.
class RandomCode {
 public:
  /// `code_words` is at most 900. The code reaches for the end of a memory of `memory_bytes`.
  RandomCode(uint32_t seed, uint32_t code_words, uint32_t memory_bytes)
      : random_(seed),
        code_words_(code_words),
        memory_end_(isa::memory_base + memory_bytes),
        registers_(4 + below(27)) {
    set(data, isa::memory_base + 4 * (data_word + data_words / 2));
    while (words_.size() + longest_step < code_words) step();
    set(1, isa::memory_base);
    immediate_type(0x67, 0, 0, 1, 0);
    words_.resize(data_word);
    for (uint32_t i = 0; i < data_words; ++i) {
      words_.push_back(i % 3 == 0 ? integer() : i % 3 == 1 ? real(8, 23) : real(5, 10) | 0xffff0000);
    }
  }

  [[nodiscard]] std::string image() const { return {reinterpret_cast<const char*>(words_.data()), 4 * words_.size()}; }

 private:
  static constexpr uint32_t data_word = 1024, data_words = 768, longest_step = 10, longest_stretch = 45;
  /// The register that points to the middle of the data.
  static constexpr uint32_t data = 31;

  uint32_t below(uint32_t limit) { return random_() % limit; }
  uint32_t among(std::initializer_list<uint32_t> choices) { return choices.begin()[below(choices.size())]; }
  uint32_t any_register() { return below(registers_); }

  uint32_t integer() {
    const uint32_t any = random_();
    return among({0U, 1U, ~0U, 0x80000000U, 0x7fffffffU, 65520U, any, any >> below(32), 0 - (any >> below(32))});
  }

  uint32_t real(uint32_t exponent_bits, uint32_t fraction_bits) {
    const uint32_t top = (1U << exponent_bits) - 1, full = (1U << fraction_bits) - 1;
    const uint32_t exponent = among(
        {0U, 1U, top, top - 1, top / 2 - 1, top / 2 + below(4), top / 2 + below(34), top / 2 - below(27), below(top)});
    const uint32_t fraction =
        among({0U, 1U, full, full - 1, 1U << below(fraction_bits), below(full), below(full) << below(fraction_bits)});
    return (below(2) << exponent_bits | (exponent & top)) << fraction_bits | (fraction & full);
  }

  void immediate_type(uint32_t opcode, uint32_t funct3, uint32_t rd, uint32_t rs1, uint32_t immediate) {
    words_.push_back(opcode | rd << 7 | funct3 << 12 | rs1 << 15 | immediate << 20);
  }
  void register_type(uint32_t opcode, uint32_t funct3, uint32_t funct7, uint32_t rd, uint32_t rs1, uint32_t rs2) {
    immediate_type(opcode, funct3, rd, rs1, funct7 << 5 | rs2);
  }
  void set(uint32_t rd, uint32_t value) {
    words_.push_back(0x37 | rd << 7 | ((value + 0x800) & ~0xfffU));
    immediate_type(0x13, 0, rd, rd, value);
  }

  /// The offset from `data` of an integer (0), a single (1) or a half (2).
  uint32_t datum(uint32_t kind) { return 4 * (3 * below(data_words / 3) + kind - data_words / 2); }

  void step() {
    const uint32_t d = any_register(), a = any_register(), b = any_register();
    if (below(16) == 0 && words_.size() + longest_step + longest_stretch < code_words_) return stretch();
    switch (below(12)) {
      case 0: return immediate_type(0x03, 2, d, data, datum(0));
      case 1: return immediate_type(0x13, below(8), d, a, among({0, below(32), 0x400 + below(32), below(4096)}));
      case 2: return register_type(0x33, below(8), among({0, 0, 0, 1, 1, 1}), d, a, b);
      case 3: return register_type(0x33, among({0, 5}), 0x20, d, a, b);
      case 4: return access(d, a);
      case 5: return jump(d, a, b);
      case 6: return rarity(d);
      default: return float_step(d, a, b);
    }
  }

  /// Arithmetic on a few registers, with rotations and scaled sums as compilers write them, and near misses of those.
  void stretch() {
    const std::initializer_list<uint32_t> few = {any_register(), any_register(), any_register(), any_register()};
    for (uint32_t left = 1 + below(longest_stretch / 5); left > 0; --left) {
      const uint32_t source = among(few), first = among(few), second = among({source, among(few)});
      const uint32_t distance = among({below(4), below(32)}), direction = among({1, 5});
      immediate_type(0x13, direction, first, source, distance);
      if (below(4) == 0) register_type(0x33, among({0, 4, 7}), 0, among(few), among(few), among(few));
      if (below(4) != 0)
        immediate_type(0x13, 6 - direction, second, source, among({32 - distance, 32 - distance, 5}) % 32);
      if (below(4) == 0) immediate_type(0x13, among({0, 7}), among(few), among(few), 255);
      register_type(0x33, among({0, 4, 6}), 0, among({first, second, among(few)}), first, second);
    }
  }

  void access(uint32_t value, uint32_t base) {
    uint32_t offset = below(2048) - 1024;
    if (below(6) == 0) {
      set(base, among({memory_end_, memory_end_, isa::memory_base, isa::memory_base + 4 * data_word, 0}) - offset + 3 -
                    below(9));
    } else {
      base = data;
    }
    const bool floats = below(3) == 0;
    if (below(2) == 0)
      return immediate_type(floats ? 0x07 : 0x03, floats ? 1 + below(2) : among({0, 1, 2, 4, 5}), value, base, offset);
    register_type(floats ? 0x27 : 0x23, floats ? 1 + below(2) : below(3), offset >> 5 & 0x7f, offset & 31, base, value);
  }

  void jump(uint32_t d, uint32_t a, uint32_t b) {
    const auto here = static_cast<uint32_t>(words_.size());
    const uint32_t by = below(8) != 0 ? 4 * (2 + below(6)) : 4 * (below(code_words_) - here) + (below(16) == 0 ? 2 : 0);
    switch (below(6)) {
      case 0:
        return words_.push_back(0x6f | d << 7 | (by & 0xff000) | (by >> 11 & 1) << 20 | (by & 0x7fe) << 20 |
                                (by & 1U << 31));
      case 1: words_.push_back(0x17 | a << 7); return immediate_type(0x67, 0, d, a, by + below(2));
      case 2: set(a, isa::memory_base + 4 * here + 4); return immediate_type(0x67, 0, d, a, by + 4);
      case 3: {
        // A counted loop.
        set(30, 1 + below(5));
        immediate_type(0x13, 0, 30, 30, ~0U);
        register_type(0x33, 0, 0, d, a, b);
        return branch(4, 0, 30, -8U);
      }
      default: return branch(among({0, 1, 4, 5, 6, 7}), a, b, by);
    }
  }

  void branch(uint32_t condition, uint32_t a, uint32_t b, uint32_t by) {
    register_type(0x63, condition, (by >> 6 & 0x40) | (by >> 5 & 0x3f), (by & 0x1e) | (by >> 11 & 1), a, b);
  }

  void rarity(uint32_t d) {
    constexpr uint32_t frm = 2;
    switch (below(12)) {
      case 0: return immediate_type(0x73, 5, 0, among({0, 0, 0, 1, 2, 3, below(8)}), frm);
      case 1: return words_.push_back(random_());
      case 2: return immediate_type(0x0f, below(8) == 0 ? 1 : 0, 0, 0, 0);
      default: return words_.push_back(among({0x17, 0x37}) | d << 7 | integer() << 12);
    }
  }

  void float_step(uint32_t d, uint32_t a, uint32_t b) {
    const uint32_t half = below(2), format = 2 * half, c = any_register();
    const uint32_t mode = among({7, 7, 7, 7, 0, 1, below(8)});
    for (const uint32_t source : {a, b, c}) {
      if (below(4) != 0) immediate_type(0x07, 2, source, data, datum(below(30) == 0 ? below(3) : 1 + half));
    }
    const auto operation = [&](uint32_t funct5, uint32_t funct3, uint32_t rs2) {
      register_type(0x53, funct3, funct5 << 2 | format, d, a, rs2);
    };
    switch (below(14)) {
      case 0: operation(0x0b, mode, 0); break;
      case 1: operation(0x04, below(3), among({a, b})); break;
      case 2: operation(0x05, below(2), b); break;
      case 3: register_type(0x53, mode, 0x08 << 2 | (2 - format), d, a, format); break;
      case 4: operation(0x14, below(3), b); break;
      case 5: operation(0x18, mode, below(2)); break;
      case 6: operation(0x1a, mode, below(2)); break;
      case 7: operation(among({0x1c, 0x1e}), below(4) == 0 ? 1 : 0, 0); break;
      case 8:
      case 9:
      case 10: register_type(0x43 + 4 * below(4), mode, c << 2 | format, d, a, b); break;
      default: operation(below(4), mode, b);
    }
    constexpr uint32_t fflags = 1;
    if (below(3) != 0) immediate_type(0x73, 1, 30, 0, fflags);
  }

  std::mt19937 random_;
  uint32_t code_words_;
  uint32_t memory_end_;
  /// With few, all are in the host's registers and often the same; with many, most are not.
  uint32_t registers_;
  std::vector<uint32_t> words_;
};

}  // namespace ipusim::test
