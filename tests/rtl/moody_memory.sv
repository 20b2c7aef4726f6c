// A 64-bit memory of 1 MiB with a counter of its clocks. Above that, each address makes it misbehave in its own way.
module moody_memory (
    input logic CLOCK,
    input logic RESET,

    input  logic        S00_AWVALID,
    output logic        S00_AWREADY,
    input  logic [20:0] S00_AWADDR,
    input  logic        S00_WVALID,
    output logic        S00_WREADY,
    input  logic [63:0] S00_WDATA,
    input  logic [ 7:0] S00_WSTRB,
    output logic        S00_BVALID,
    input  logic        S00_BREADY,
    output logic [ 1:0] S00_BRESP,

    input  logic        S00_ARVALID,
    output logic        S00_ARREADY,
    input  logic [20:0] S00_ARADDR,
    output logic        S00_RVALID,
    input  logic        S00_RREADY,
    output logic [63:0] S00_RDATA,
    output logic [ 1:0] S00_RRESP
);
  localparam logic [20:0] CLOCKS = 21'h100000, NEVER_READY = 21'h100008, NEVER_ANSWERS = 21'h100010;
  localparam logic [20:0] DROPS_VALID = 21'h100018, CHANGES_DATA = 21'h100020, ANSWERS_EARLY = 21'h100028;
  localparam logic [20:0] REFUSES = 21'h100030, ASSERTS = 21'h100038, STOPS = 21'h100040, FINISHES = 21'h100048;
  localparam logic [20:0] DISPLAYS = 21'h100050;

  logic [63:0] words[0:(1<<17)-1];
  logic [63:0] clocks;
  logic [20:0] address;
  logic has_address;

  assign S00_AWREADY = !has_address;
  assign S00_WREADY  = has_address && address != ANSWERS_EARLY;
  assign S00_BRESP   = address == REFUSES ? 2'b11 : 2'b00;
  assign S00_ARREADY = S00_ARADDR != NEVER_READY;
  assign S00_RRESP   = address == REFUSES ? 2'b10 : 2'b00;

  always_ff @(posedge CLOCK) begin
    clocks <= clocks + 64'd1;
    if (S00_BREADY) S00_BVALID <= 1'b0;
    if (S00_RREADY || address == DROPS_VALID) S00_RVALID <= 1'b0;
    if (address == CHANGES_DATA) S00_RDATA <= clocks;
    if (S00_AWVALID && S00_AWREADY) begin
      {has_address, address} <= {1'b1, S00_AWADDR};
      S00_BVALID <= S00_AWADDR == ANSWERS_EARLY;
    end
    if (S00_WVALID && S00_WREADY) begin
      for (integer i = 0; i < 8; i = i + 1) if (S00_WSTRB[i]) words[address[19:3]][8*i+:8] <= S00_WDATA[8*i+:8];
      {has_address, S00_BVALID} <= 2'b01;
    end
    if (S00_ARVALID && S00_ARREADY) begin
      address <= S00_ARADDR;
      S00_RDATA <= S00_ARADDR == CLOCKS ? clocks : words[S00_ARADDR[19:3]];
      S00_RVALID <= S00_ARADDR != NEVER_ANSWERS;
      assert (S00_ARADDR != ASSERTS) else $error("the address is forbidden");
      if (S00_ARADDR == STOPS) $stop;
      if (S00_ARADDR == FINISHES) $finish;
      if (S00_ARADDR == DISPLAYS) $display("a word from the design");
    end
    if (RESET) {clocks, address, has_address, S00_BVALID, S00_RVALID} <= '0;
  end
endmodule
