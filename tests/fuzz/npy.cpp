#include <fmt/core.h>

#include "runtime/tensor/npy_file.hpp"
#include "tests/fuzz/harness.hpp"

namespace ipusim::fuzz {
namespace {

void run(const std::string& input) {
  const HostTensor tensor = load_npy(scratch_file("input.npy", input));
  std::ignore = tensor.reals();
  std::ignore = tensor.integers();
  std::ignore = tensor.narrowed_to(tensor.type(), "the input");
}

std::string file_of(const std::string& header, const std::string& data) {
  return "\x93NUMPY" + raw(uint16_t{1}) + raw(static_cast<uint16_t>(header.size())) + header + data;
}

std::vector<std::string> seeds() {
  std::vector<std::string> files;
  for (const std::string code : {"<f4", ">f2", ">i4", "|b1", "|i1", "|u1", "<i8", ">f8"}) {
    for (const auto& [shape, elements] : {std::pair("", 1), {"5,", 5}, {"2, 1, 3", 6}, {"3, 0, 1024", 0}}) {
      for (const char* order : {"True", "False"}) {
        files.push_back(
            file_of(fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}", code, order, shape),
                    std::string(elements * (code.back() - '0'), '\1')));
      }
    }
  }
  return files;
}

/// Changes the header, and keeps its length right.
void mutate(std::string& input, Random& random) {
  constexpr size_t header_at = 10;
  const size_t data_at = header_at + value_at<uint16_t>(input, header_at - 2);
  if (data_at > input.size()) return mutate_numbers(input, random);
  std::string header = input.substr(header_at, data_at - header_at);
  if (const size_t shape = header.find('('); shape != std::string::npos && random() % 2 == 0) {
    header.insert(shape + 1, fmt::format("{}, ", edge_value(random)));
  } else {
    mutate_bytes(header, header.size() + 16);
  }
  input = file_of(header, input.substr(data_at));
}

}  // namespace

const Target target{run, seeds, mutate};

}  // namespace ipusim::fuzz
