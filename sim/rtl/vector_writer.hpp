#pragma once

#include <filesystem>
#include <fstream>
#include <vector>

#include "sim/rtl/pin.hpp"

namespace ipusim::rtl {

/// Writes a design's pins at each clock to vectors.txt, and a testbench.sv that checks any simulator against them.
class VectorWriter {
 public:
  /// Throws InputError.
  VectorWriter(const std::filesystem::path& folder, std::string_view top, std::span<const Pin> pins,
               std::string_view clock);

  /// Just before a rising edge. Outputs are `checked` unless the design is in reset.
  void add(bool checked);
  /// Throws InputError if anything was lost.
  void flush();

 private:
  std::filesystem::path path_;
  /// All but the clock.
  std::vector<Pin> pins_;
  std::ofstream file_;
};

}  // namespace ipusim::rtl
