#include "sim/rtl/vector_writer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/error.hpp"
#include "support/files.hpp"

namespace ipusim::rtl {
namespace {

constexpr const char* testbench_form =
    R"(// Run this in the folder of vectors.txt. A line there is one clock: whether to check it, and each pin, in hexadecimal.
module testbench;
  logic {clock} = 0, tb_checked;
  integer tb_file, tb_line = 0;
{declarations}
  {top} tb_design (.{clock}({clock}){connections});

  initial begin
    tb_file = $fopen("vectors.txt", "r");
    if (tb_file == 0) $fatal(1, "cannot open vectors.txt");
    while ($fscanf(tb_file, "%h{formats}\n", tb_checked{targets}) == {fields}) begin
      tb_line = tb_line + 1;
      #1;
{checks}      {clock} = 1;
      #1 {clock} = 0;
    end
    if (!$feof(tb_file)) $fatal(1, "line %0d is malformed", tb_line + 1);
    $display("%0d clocks agree", tb_line);
    $finish;
  end
endmodule
)";

std::string testbench(std::string_view top, std::span<const Pin> pins, std::string_view clock) {
  std::string declarations, connections, formats, targets, checks;
  for (const Pin& pin : pins) {
    const std::string stored = fmt::format("{}{}", pin.is_input ? "" : "tb_", pin.name);
    declarations += fmt::format("  logic [{}:0] {};\n", pin.width - 1, stored);
    connections += fmt::format(", .{0}({0})", pin.name);
    formats += " %h";
    targets += ", " + stored;
    if (pin.is_input) continue;
    declarations += fmt::format("  wire [{}:0] {};\n", pin.width - 1, pin.name);
    checks += fmt::format(
        R"(      if (tb_checked && {0} !== {1}) $fatal(1, "line %0d: {0} is %h, not %h", tb_line, {0}, {1});)"
        "\n",
        pin.name, stored);
  }
  return fmt::format(testbench_form, fmt::arg("clock", clock), fmt::arg("top", top),
                     fmt::arg("declarations", declarations), fmt::arg("connections", connections),
                     fmt::arg("formats", formats), fmt::arg("targets", targets), fmt::arg("fields", pins.size() + 1),
                     fmt::arg("checks", checks));
}

}  // namespace

VectorWriter::VectorWriter(const std::filesystem::path& folder, std::string_view top, std::span<const Pin> pins,
                           std::string_view clock)
    : path_(folder / "vectors.txt") {
  std::ranges::copy_if(pins, std::back_inserter(pins_), [&](const Pin& pin) { return pin.name != clock; });
  const std::string text = testbench(top, pins_, clock);
  write_file(folder / "testbench.sv", std::array{std::as_bytes(std::span(text))});
  file_.open(path_);
  flush();
}

void VectorWriter::add(bool checked) {
  std::string line = checked ? "1" : "0";
  for (const Pin& pin : pins_) {
    line += ' ';
    for (size_t digit = (pin.width + 3) / 4; digit-- > 0;)
      line += "0123456789abcdef"[std::to_integer<int>(pin.bytes[digit / 2] >> 4 * (digit % 2)) & 0xf];
  }
  file_ << line << '\n';
}

void VectorWriter::flush() {
  if (!file_.flush()) throw InputError("cannot write {}: {}", path_.string(), errno_text());
}

}  // namespace ipusim::rtl
