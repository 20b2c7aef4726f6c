// The functions of ipusim_cosim.h, for SystemVerilog. Load libipusim_cosim.so into the simulator.
package ipusim_cosim;
  // A packed structure has its last member at the lowest address, so this is ipusim_rvfi in reverse.
  typedef struct packed {
    bit [31:0] exit_code, sync, context_number;
    bit [31:0] frd_wdata, frd_addr, frd_wvalid;
    bit [31:0] mem_wdata, mem_rdata, mem_wmask, mem_rmask, mem_addr;
    bit [31:0] rd_wdata, rd_addr, rs2_rdata, rs2_addr, rs1_rdata, rs1_addr;
    bit [31:0] pc_wdata, pc_rdata;
    bit [31:0] halt, trap, insn;
    bit [63:0] cycle, order;
  } ipusim_rvfi;

  // This holds the value of any pin of up to 4,096 bits.
  localparam int IPUSIM_WORDS = 128;
  typedef bit [32*IPUSIM_WORDS-1:0] ipusim_bits;

  import "DPI-C" function string ipusim_cosim_error();

  import "DPI-C" function chandle ipusim_tile_open(input string machine);
  import "DPI-C" function void ipusim_tile_close(input chandle tile);
  import "DPI-C" function int ipusim_tile_load(input chandle tile, input string path);
  import "DPI-C" function int ipusim_tile_start(input chandle tile, input int unsigned pc);
  import "DPI-C" function int ipusim_tile_step(input chandle tile, output ipusim_rvfi record);
  // These two move at most the 8 bytes of `data`.
  import "DPI-C" function int ipusim_tile_read(input chandle tile, input int unsigned address,
                                               inout longint unsigned data, input int unsigned bytes);
  import "DPI-C" function int ipusim_tile_write(input chandle tile, input int unsigned address,
                                                input bit [63:0] data, input int unsigned bytes);
  import "DPI-C" function int ipusim_tile_get_register(input chandle tile, input int unsigned number,
                                                       output int unsigned value);
  import "DPI-C" function int ipusim_tile_set_register(input chandle tile, input int unsigned number,
                                                       input int unsigned value);
  import "DPI-C" function string ipusim_tile_console(input chandle tile);

  import "DPI-C" function chandle ipusim_bridge_open(input string path, input string top, input int version);
  import "DPI-C" function void ipusim_bridge_close(input chandle bridge);
  import "DPI-C" function int ipusim_bridge_pin(input chandle bridge, input string name, input int width,
                                                input int is_input);
  import "DPI-C" function int ipusim_bridge_wait(input chandle bridge);
  import "DPI-C" function int ipusim_bridge_get(input chandle bridge, input int pin, output ipusim_bits words,
                                                input int count);
  import "DPI-C" function int ipusim_bridge_put(input chandle bridge, input int pin, input ipusim_bits words,
                                                input int count, input int is_unknown);
  import "DPI-C" function int ipusim_bridge_stop(input chandle bridge, input string reason);

  // Ends the simulation if a function has failed, and otherwise passes its result on.
  function automatic int ipusim_checked(input int result);
    if (result < 0) $fatal(1, "%s", ipusim_cosim_error());
    return result;
  endfunction

  function automatic ipusim_bits ipusim_input(input chandle bridge, input int pin);
    ipusim_bits words;
    void'(ipusim_checked(ipusim_bridge_get(bridge, pin, words, IPUSIM_WORDS)));
    return words;
  endfunction

  function automatic void ipusim_output(input chandle bridge, input int pin, input logic [32*IPUSIM_WORDS-1:0] value);
    void'(ipusim_checked(ipusim_bridge_put(bridge, pin, value, IPUSIM_WORDS, int'($isunknown(value)))));
  endfunction
endpackage
