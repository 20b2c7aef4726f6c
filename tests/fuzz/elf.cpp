#include "spec/elf_file.hpp"
#include "tests/fuzz/harness.hpp"

namespace ipusim::fuzz {
namespace {

void run(const std::string& input) {
  const ElfFile file = ElfFile::parse(input, "input");
  for (const ElfFile::Segment& segment : file.segments) {
    const std::vector copy(segment.content.bytes().begin(), segment.content.bytes().end());
    require(copy.size() <= segment.bytes, "a segment holds its content");
  }
  file.check_fits(624 << 10, "tile memory");
  std::ignore = file.address_of("_start");
}

}  // namespace

const Target target{.run = run, .mutate = mutate_numbers};

}  // namespace ipusim::fuzz
