#pragma once

// A tile's memory, with the means to run one vector or matrix instruction on it.

#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <optional>
#include <random>

#include "sim/units/matrix_unit.hpp"
#include "sim/units/vector_unit.hpp"
#include "spec/float_bits.hpp"
#include "spec/isa/extension.hpp"
#include "spec/isa/matrix.hpp"
#include "spec/machine/reader.hpp"

namespace ipusim::test::units {

using namespace isa;

/// An instruction of the methods that hold a block of weights.
struct Extended : MatrixOperation, MatrixExtension, WeightScales {};

class Units : public testing::Test {
 protected:
  /// The machine has every matrix form.
  Units() {
    MatrixUnit& unit = machine_.matrix;
    unit.macs_bf16 = 32;
    unit.macs_fp8 = unit.macs_int8 = unit.macs_int4 = 128;
  }

  /// Four areas of 16 KiB follow the place of the operation.
  static constexpr uint32_t area(uint32_t index) { return memory_base + 1024 + index * 16384; }
  static VectorOperand dense(uint32_t index, int32_t columns, ElementType type = ElementType::f32) {
    return {area(index), columns, 1, type, 0};
  }

  template <typename Value = float>
  Value* data(uint32_t index) {
    return reinterpret_cast<Value*>(memory_.writable(area(index), 16384));
  }

  template <typename Operation>
  int64_t run(const Operation& operation, sim::Slice slice = {0, ~0U}, uint32_t float_traps = 0) {
    std::memcpy(memory_.bytes().data(), &operation, sizeof(operation));
    const TileAddress address{memory_base};
    if constexpr (std::is_same_v<Operation, VectorOperation>) {
      return sim::execute_vector(machine_, memory_, generator_, sim::fetch_vector(memory_, address, slice),
                                 float_traps);
    } else {
      return sim::execute_matrix(machine_, memory_, sim::fetch_matrix(machine_, memory_, address, slice), address,
                                 float_traps);
    }
  }

  template <typename Operation>
  std::optional<FaultCause> fault_of(const Operation& operation, uint32_t float_traps = 0) {
    try {
      run(operation, {0, ~0U}, float_traps);
    } catch (const sim::Trap& trap) {
      return trap.fault.cause;
    }
    return std::nullopt;
  }

  static void on_each_target(const std::function<void()>& check) {
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      SCOPED_TRACE(hwy::TargetName(target));
      hwy::SetSupportedTargetsForTest(target);
      check();
    }
    hwy::SetSupportedTargetsForTest(0);
  }

  float get(uint32_t index, uint32_t element, const NumberFormat& format) {
    uint32_t bits = 0;
    std::memcpy(&bits, data<std::byte>(index) + size_t{element} * format.bytes(), format.bytes());
    return decode_float(format, bits);
  }
  void set(uint32_t index, uint32_t element, const NumberFormat& format, float value) {
    const uint32_t bits = encode_float(format, value);
    std::memcpy(data<std::byte>(index) + size_t{element} * format.bytes(), &bits, format.bytes());
  }

  /// A dense product of 4 x `depth` by `depth` x `columns`, in one group.
  static Extended in_blocks(MatrixPrecision precision, uint32_t depth, uint32_t columns) {
    return {{precision, 0, {}, MatrixMethod::blocked, area(1), area(2), area(0), 4, columns, 4, depth, 0, 1, depth, 0},
            {.plane_rows = 4, .taps = 1, .groups = 1}};
  }

  float uniform(float least, float most) { return std::uniform_real_distribution(least, most)(random_); }

  Machine machine_ = load_machine("small");
  std::mt19937 random_;
  std::vector<std::byte> bytes_ = std::vector<std::byte>(70 << 10);
  sim::TileMemory memory_{std::span(bytes_).first(68 << 10)};
  sim::RandomGenerator generator_;
};

}  // namespace ipusim::test::units
