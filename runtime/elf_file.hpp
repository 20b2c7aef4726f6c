#pragma once
// Programs that include this header rely on both of these.

#include "runtime/tensor.hpp"
#include "spec/elf_file.hpp"
