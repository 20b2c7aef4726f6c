// Random programs must leave the same registers and memory here as under QEMU.

#include <cstring>
#include <random>

#include "tests/support/errors.hpp"
#include "tests/support/places.hpp"
#include "tests/support/process.hpp"

namespace ipusim::test {
namespace {

/// x31 points into the data, x30 to the end of a log of every result, and x29 is for the log's own use.
class RandomProgram {
 public:
  static constexpr int data_words = 1028;

  explicit RandomProgram(uint32_t seed) : random_(seed) {
    emit("la x31, data + 2048; la x30, log");
    for (int i = 1; i < 29; ++i) emit("li x{}, {}", i, integer());
    for (int i = 0; i < 32; ++i) emit("li x29, {}; fmv.w.x f{}, x29", single(), i);
    for (int i = 0; i < steps; ++i) step();
    for (int i = 0; i < 29; ++i) log(fmt::format("sw x{}", i));
    for (int i = 0; i < 32; ++i) log(fmt::format("fsw f{}", i));
    emit("li a0, 1; la a1, data; sub a2, x30, a1; li a7, 64; ecall; li a0, 0; li a7, 93; ecall\n.data\ndata:");
    for (int i = 0; i < data_words; ++i) emit(".word {}", below(2) == 0 ? integer() : single());
    emit("log: .zero {}", 8 * (steps + 64));
  }

  [[nodiscard]] const std::string& text() const { return text_; }
  /// What wrote a word of the output.
  [[nodiscard]] std::string source_of(size_t word) const {
    return word < data_words ? "a store" : logged_[(word - data_words) / 2];
  }

 private:
  static constexpr int steps = 6000;

  template <typename... Args>
  void emit(fmt::format_string<Args...> format, Args&&... args) {
    last_ = fmt::format(format, std::forward<Args>(args)...);
    text_ += last_ + "\n";
  }
  void log(const std::string& store) {
    logged_.push_back(last_);
    emit("{}, 0(x30); csrrw x29, fflags, x0; sw x29, 4(x30); addi x30, x30, 8", store);
  }

  uint32_t below(uint32_t limit) { return random_() % limit; }
  template <typename Value>
  Value among(std::initializer_list<Value> choices) {
    return choices.begin()[below(choices.size())];
  }
  uint32_t integer() {
    const uint32_t any = random_();
    return among({0U, 1U, ~0U, 0x80000000U, 0x7fffffffU, 65520U, any, any >> below(32), 0 - (any >> below(32))});
  }
  /// Bits of a float, mostly at the edges of the exponents and of rounding.
  uint32_t real(uint32_t exponent_bits, uint32_t fraction_bits) {
    const uint32_t top = (1U << exponent_bits) - 1;
    const uint32_t full = (1U << fraction_bits) - 1;
    const uint32_t exponent = among({0U, 1U, top, top - 1, top / 2 - 1, top / 2 + below(4), top / 2 + below(34),
                                     top / 2 - below(27), below(top)}) &
                              top;
    const uint32_t fraction =
        among({0U, 1U, full, full - 1, 1U << below(fraction_bits), below(full), below(full) << below(fraction_bits)}) &
        full;
    return (below(2) << exponent_bits | exponent) << fraction_bits | fraction;
  }
  uint32_t single() { return real(8, 23); }
  /// Now and then it is not NaN-boxed.
  uint32_t half() { return real(5, 10) | (below(40) == 0 ? 0 : 0xffff0000); }

  void step() {
    const uint32_t d = below(29);
    const uint32_t a = below(29);
    const uint32_t b = below(29);
    if (below(2) == 0) emit("li x{}, {}; li x{}, {}", a, integer(), b, integer());
    if (below(3) == 0) return integer_step(d, a, b);
    const bool halves = below(2) == 0;
    const uint32_t c = below(32);
    for (const uint32_t source : {a, b, c}) {
      if (below(8) != 0) emit("li x29, {}; fmv.w.x f{}, x29", halves ? half() : single(), source);
    }
    if (below(10) == 0) emit("fsrmi {}", below(5));
    log(fmt::format(fmt::runtime(float_step(halves ? 'h' : 's', d, a, b, c) ? "fsw f{}" : "sw x{}"), d));
  }

  void integer_step(uint32_t d, uint32_t a, uint32_t b) {
    const int offset = static_cast<int>(below(4096)) - 2048;
    switch (below(10)) {
      case 0: emit("{} x{}, x{}, {}", among({"addi", "slti", "sltiu", "xori", "ori", "andi"}), d, a, offset); break;
      case 1: emit("{} x{}, x{}, {}", among({"slli", "srli", "srai"}), d, a, below(32)); break;
      case 2: emit("{} x{}, {}", among({"lui", "auipc"}), d, below(1 << 20)); break;
      case 3:
        emit("{}{}, {}(x31)", among({"lb x", "lh x", "lw x", "lbu x", "lhu x", "flw f", "flh f"}), d, offset);
        break;
      case 4: emit("{}{}, {}(x31)", among({"sb x", "sh x", "sw x", "fsw f", "fsh f"}), d, offset); break;
      case 5:
        emit("{} x{}, x{}, 1f; not x{}, x{}; 1:", among({"beq", "bne", "blt", "bge", "bltu", "bgeu"}), a, b, d, d);
        break;
      case 6: emit("jal x{}, 1f; ebreak; 1: la x29, 2f; jalr x{}, 1(x29); ebreak; 2:", a, d); break;
      case 7: emit("{} x{}, fflags, x{}; csrr x{}, fcsr", among({"csrrw", "csrrs", "csrrc"}), b, a, d); break;
      case 8:
        emit("{} x{}, x{}, x{}", among({"add", "sub", "sll", "slt", "sltu", "xor", "srl", "sra", "or", "and"}), d, a,
             b);
        break;
      default:
        emit("{} x{}, x{}, x{}", among({"mul", "mulh", "mulhsu", "mulhu", "div", "divu", "rem", "remu"}), d, a, b);
    }
    log(fmt::format("sw x{}", d));
  }

  /// Whether the result is in a float register.
  bool float_step(char format, uint32_t d, uint32_t a, uint32_t b, uint32_t c) {
    const char* mode = among({"rne", "rtz", "rdn", "rup", "rmm", "dyn"});
    switch (below(13)) {
      case 0: emit("{}.{} x{}, f{}, f{}", among({"feq", "flt", "fle"}), format, d, a, b); return false;
      case 1: emit("{} x{}, f{}", among({"fclass.s", "fclass.h", "fmv.x.w", "fmv.x.h"}), d, a); return false;
      case 2: emit("fcvt.{}.{} x{}, f{}, {}", among({"w", "wu"}), format, d, a, mode); return false;
      case 3: emit("fcvt.{}.{} f{}, x{}, {}", format, among({"w", "wu"}), d, a, mode); break;
      case 4: format == 'h' ? emit("fcvt.s.h f{}, f{}", d, a) : emit("fcvt.h.s f{}, f{}, {}", d, a, mode); break;
      case 5: emit("{}.{} f{}, f{}, f{}", among({"fsgnj", "fsgnjn", "fsgnjx", "fmin", "fmax"}), format, d, a, b); break;
      case 6: below(4) == 0 ? emit("fmv.h.x f{}, x{}", d, a) : emit("fsqrt.{} f{}, f{}, {}", format, d, a, mode); break;
      case 7:
      case 8:
        emit("{}.{} f{}, f{}, f{}, f{}, {}", among({"fmadd", "fmsub", "fnmadd", "fnmsub"}), format, d, a, b, c, mode);
        break;
      default: emit("{}.{} f{}, f{}, f{}, {}", among({"fadd", "fsub", "fmul", "fdiv"}), format, d, a, b, mode);
    }
    return true;
  }

  std::mt19937 random_;
  std::string text_;
  std::string last_;
  std::vector<std::string> logged_;
};

std::vector<uint32_t> words_of(const Finished& run) {
  EXPECT_EQ(run.status, 0) << run.err;
  std::vector<uint32_t> words(run.out.size() / 4);
  std::memcpy(words.data(), run.out.data(), 4 * words.size());
  return words;
}

void compare_with_qemu(uint32_t first_seed, uint32_t count) {
  for (uint32_t seed = first_seed; seed < first_seed + count; ++seed) {
    const RandomProgram program(seed);
    const std::string elf = assemble(program.text());
    const auto expected = words_of(Process({qemu_program(), "-cpu", "rv32,Zfh=true", elf}).wait());
    const auto actual = words_of(ipusim({"exec", elf, "--config", "small"}));
    ASSERT_GT(expected.size(), 10'000);
    ASSERT_EQ(actual.size(), expected.size());
    // The log comes last in the output, but shows the first instruction to differ.
    for (size_t n = 0; n < actual.size(); ++n) {
      const size_t i = (n + RandomProgram::data_words) % actual.size();
      ASSERT_EQ(actual[i], expected[i]) << "seed " << seed << (i % 2 == 0 ? ", result of " : ", flags of ")
                                        << program.source_of(i);
    }
  }
}

TEST(Qemu, AgreesOnRandomPrograms) { compare_with_qemu(0, 3); }
TEST(QemuLong, AgreesOnManyRandomPrograms) { compare_with_qemu(3, 60); }

}  // namespace
}  // namespace ipusim::test
