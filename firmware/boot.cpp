// The boot loader. A tile starts here with sp at the top of its memory.

#include "firmware/supervisor.hpp"
#include "firmware/tile.hpp"

using namespace ipusim;

extern "C" const abi::ImageHeader image;

extern "C" [[noreturn]] void boot() {
  if (image.magic != abi::image_magic) tile::abort(static_cast<uint32_t>(abi::AbortReason::bad_image), image.magic);
  const uint32_t memory_top = tile::address_of(__builtin_frame_address(0));
  tile::write_csr<isa::Csr::worker_stack_top>(memory_top - image.stack_bytes);
  tile::write_csr<isa::Csr::worker_stack_bytes>(image.stack_bytes);
  tile::write_csr<isa::Csr::io_tile>(image.io_tile);
  firmware::serve_host(image);
}
