#pragma once

#include "runtime/tensor.hpp"
#include "spec/elf_file.hpp"
