// A memory of 16 MiB on AXI4. It holds a read for each of eight IDs, and a read's data is ready LATENCY clocks after
// its address. The highest ID that is ready goes first, so reads finish out of order and their beats interleave.
module burst_memory #(
    parameter int BYTES   = 32,
    parameter int LATENCY = 20
) (
    input logic aclk,
    input logic aresetn,

    input  logic               s_axi_awvalid,
    output logic               s_axi_awready,
    input  logic [        2:0] s_axi_awid,
    input  logic [       23:0] s_axi_awaddr,
    input  logic [        7:0] s_axi_awlen,
    input  logic [        2:0] s_axi_awsize,
    input  logic [        1:0] s_axi_awburst,
    input  logic               s_axi_wvalid,
    output logic               s_axi_wready,
    input  logic [8*BYTES-1:0] s_axi_wdata,
    input  logic [  BYTES-1:0] s_axi_wstrb,
    input  logic               s_axi_wlast,
    output logic               s_axi_bvalid,
    input  logic               s_axi_bready,
    output logic [        2:0] s_axi_bid,

    input  logic               s_axi_arvalid,
    output logic               s_axi_arready,
    input  logic [        2:0] s_axi_arid,
    input  logic [       23:0] s_axi_araddr,
    input  logic [        7:0] s_axi_arlen,
    input  logic [        2:0] s_axi_arsize,
    input  logic [        1:0] s_axi_arburst,
    output logic               s_axi_rvalid,
    input  logic               s_axi_rready,
    output logic [        2:0] s_axi_rid,
    output logic [8*BYTES-1:0] s_axi_rdata,
    output logic               s_axi_rlast
);
  localparam int LOW = $clog2(BYTES);

  typedef struct packed {
    logic is_open;
    logic [23:0] address;
    logic [7:0] beats_left;
    logic [2:0] size;
  } burst_t;

  logic [8*BYTES-1:0] words[0:(1<<(24-LOW))-1];
  burst_t write, reads[8];
  int delays[8];

  function automatic burst_t opened(input logic [23:0] address, input logic [7:0] length, input logic [2:0] size,
                                    input logic [1:0] kind);
    assert (kind == 2'b01 && size <= 3'(LOW)) else $error("the burst is not INCR, or is wider than the bus");
    assert ((int'(address[11:0]) >> size) + int'(length) < 4096 >> size) else $error("the burst crosses 4 KiB");
    return '{1'b1, address, length, size};
  endfunction

  function automatic burst_t advanced(input burst_t burst);
    return '{burst.beats_left != 8'd0, burst.address + (24'd1 << burst.size), burst.beats_left - 8'd1, burst.size};
  endfunction

  logic has_data;
  logic [2:0] next;
  logic [8*BYTES-1:0] mask;
  always_comb begin
    {has_data, next} = '0;
    for (int id = 0; id < 8; id++) if (reads[id].is_open && delays[id] == 0) {has_data, next} = {1'b1, 3'(id)};
    for (int lane = 0; lane < BYTES; lane++) mask[8*lane+:8] = {8{s_axi_wstrb[lane]}};
  end

  assign s_axi_awready = !write.is_open && !s_axi_bvalid;
  assign s_axi_wready  = write.is_open;
  assign s_axi_arready = !reads[s_axi_arid].is_open;

  always_ff @(posedge aclk) begin
    if (s_axi_bready) s_axi_bvalid <= 1'b0;
    if (s_axi_awvalid && s_axi_awready) begin
      write <= opened(s_axi_awaddr, s_axi_awlen, s_axi_awsize, s_axi_awburst);
      s_axi_bid <= s_axi_awid;
    end
    if (s_axi_wvalid && s_axi_wready) begin
      assert (s_axi_wlast == (write.beats_left == 8'd0)) else $error("wlast is not at the burst's last beat");
      words[write.address[23:LOW]] <= words[write.address[23:LOW]] & ~mask | s_axi_wdata & mask;
      write <= advanced(write);
      s_axi_bvalid <= s_axi_wlast;
    end

    for (int id = 0; id < 8; id++) if (delays[id] != 0) delays[id] <= delays[id] - 1;
    if (s_axi_arvalid && s_axi_arready) begin
      reads[s_axi_arid]  <= opened(s_axi_araddr, s_axi_arlen, s_axi_arsize, s_axi_arburst);
      delays[s_axi_arid] <= LATENCY;
    end
    if (!s_axi_rvalid || s_axi_rready) begin
      s_axi_rvalid <= has_data;
      s_axi_rid <= next;
      s_axi_rdata <= words[reads[next].address[23:LOW]];
      s_axi_rlast <= reads[next].beats_left == 8'd0;
      if (has_data) reads[next] <= advanced(reads[next]);
    end

    if (!aresetn) begin
      {write, s_axi_bvalid, s_axi_rvalid} <= '0;
      for (int id = 0; id < 8; id++) reads[id] <= '0;
    end
  end
endmodule
