#pragma once

/// @file
/// What a codelet is written with. A codelet is the user's own C++ for the tiles, and a vertex is one of its structs
/// that the host can run. docs/codelets.md is the manual.

#include <stddef.h>

#include "firmware/maths.hpp"
#include "firmware/spans.hpp"
#include "firmware/tile.hpp"
#include "firmware/units.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::tile {

/// Returns the number of this tile within its chip.
inline uint32_t id() { return read_csr<isa::Csr::tile>(); }
/// Returns the number of this tile's chip.
inline uint32_t chip() { return read_csr<isa::Csr::chip>(); }

/// The signature that IPUSIM_VERTEX records for a vertex, by which the host checks its arguments. It has a letter for
/// each field's type, which is a capital for a span.
struct FieldLetters {
  static constexpr uint32_t most = 32;
  char letters[most + 1] = {};

  /// Stands in for a field's value, and so learns its type.
  struct Probe {
    char* letter;

    // NOLINTBEGIN(google-explicit-constructor)
    template <typename Field>
    constexpr operator Field() const {
      *letter = letter_of(Field{});
      return Field{};
    }
    // NOLINTEND(google-explicit-constructor)
  };

  static constexpr char letter_of(int32_t) { return 'i'; }
  static constexpr char letter_of(uint32_t) { return 'i'; }
  static constexpr char letter_of(float) { return 'f'; }
  template <typename Element>
  static constexpr char letter_of(Span<Element>) {
    static_assert(__is_arithmetic(Element) && sizeof(Element) <= 4,
                  "a span has floats, halves, bools, or 8- or 32-bit integers");
    if (__is_floating_point(Element)) return sizeof(Element) == 4 ? 'F' : 'H';
    return __is_same(const Element, const bool) ? 'B' : sizeof(Element) == 4 ? 'I' : sizeof(Element) == 1 ? 'C' : '?';
  }
  template <typename Element>
  static constexpr char letter_of(Whole<Element>) {
    return letter_of(Span<Element>{});
  }
  template <typename Other>
  static constexpr char letter_of(Other) = delete;  // A vertex's fields are spans and 32-bit numbers.

  template <typename Vertex, uint32_t... index>
  static constexpr FieldLetters of() {
    if constexpr (sizeof...(index) < most && requires { Vertex{(void(index), Probe{})..., Probe{}}; }) {
      return of<Vertex, index..., sizeof...(index)>();
    } else {
      FieldLetters found;
      (void)Vertex{Probe{&found.letters[index]}...};
      return found;
    }
  }
};

/// The bytes of one `printf`, as abi::PrintTag describes them.
class PrintRecord {
 public:
  static constexpr uint32_t capacity = 256;

  explicit PrintRecord(const char* format) { put_text(0, format); }

  void add(const char* text) { put_text(static_cast<char>(abi::PrintTag::text), text); }
  void add(char* text) { add(static_cast<const char*>(text)); }
  void add(float value) { put(abi::PrintTag::real, __builtin_bit_cast(uint32_t, value)); }
  void add(_Float16 value) { add(static_cast<float>(value)); }
  void add(double) = delete;  // Tiles have no double precision: write 1.5F.
  template <typename Pointee>
  void add(Pointee* pointer) {
    put(abi::PrintTag::natural, address_of(pointer));
  }
  template <typename Integer>
  void add(Integer value) {
    put(static_cast<Integer>(-1) < Integer{} ? abi::PrintTag::integer : abi::PrintTag::natural,
        static_cast<uint64_t>(value));
  }

  void write() const {
    asm volatile("li a7, %0; li a0, 1; mv a1, %1; mv a2, %2; ecall"
                 :
                 : "i"(static_cast<uint32_t>(isa::SystemCall::write)), "r"(bytes_), "r"(used_)
                 : "a0", "a1", "a2", "a7", "memory");
  }

 private:
  void put_byte(char byte) {
    if (used_ < capacity) bytes_[used_++] = byte;
  }
  void put_text(char tag, const char* text) {
    put_byte(tag);
    for (; *text != 0; ++text) put_byte(*text);
    put_byte(0);
  }
  void put(abi::PrintTag tag, uint64_t bits) {
    put_byte(static_cast<char>(tag));
    for (int byte = 0; byte < 8; ++byte, bits >>= 8) put_byte(static_cast<char>(bits));
  }

  char bytes_[capacity];
  uint32_t used_ = 0;
};

}  // namespace ipusim::tile

/// Prints as C's `printf` does. The host does the formatting, so it costs a tile few cycles. The format and the string
/// arguments, with 9 bytes for each number, may take at most 256 bytes.
template <typename... Arguments>
[[gnu::noinline]] void printf(const char* format, Arguments... arguments) {
  ipusim::tile::PrintRecord record(format);
  (record.add(arguments), ...);
  record.write();
}

/// Makes a struct with `void compute(tile::Worker) const` a vertex. The host connects its fields in their order,
/// and finds their names in the debugging information of the pointer.
#define IPUSIM_VERTEX(Name)                                                                    \
  extern "C" constexpr auto ipusim_fields_##Name = ipusim::tile::FieldLetters::of<Name>();     \
  extern "C" constexpr const Name* ipusim_type_##Name = nullptr;                               \
  extern "C" [[noreturn]] void ipusim_vertex_##Name(const uint32_t* state, uint32_t worker) {  \
    reinterpret_cast<const Name*>(state + 1)->compute(ipusim::tile::Worker{worker, state[0]}); \
    ipusim::tile::exit_worker();                                                               \
  }
